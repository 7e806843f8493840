"""Plans the jobs of a matrix as the bot does, and runs them in this process."""

import os
import textwrap
from collections import defaultdict
from pathlib import Path

from ci_bot.git import Repository
from ci_bot.matrix.definitions import required_definitions
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import AvailableRunners, assign_runners
from ci_bot.matrix.schema import load_matrix
from ci_bot.model.job import BuildOptions
from ci_bot.model.runner import Runner
from ci_bot.model.tree import Tree
from ci_bot.worker.listener import JobListener
from ci_bot.worker.run import run_jobs
from ci_bot.worker.source import CommitSource, WorkingTree

CPU = Runner(name="cpu", labels=("cpu",))
H100 = Runner(name="h100", labels=("h100",), arch="9.0", gpus=2)


class Recorder(JobListener):
    """Keeps all that the jobs announce and print, for a test to look at."""

    def __init__(self):
        self.steps, self.lines, self.ended = defaultdict(list), defaultdict(list), []

    def step(self, job, text):
        self.steps[job.id].append(text)

    def output(self, job, line):
        self.lines[job.id].append(line)

    def finished(self, job, result):
        self.ended.append((job.id, result.state))


class Rig:
    """Runs jobs of a test's project, and gives the test their results, logs and folders."""

    def __init__(self, project, folder):
        self.project, self.out, self.scratch = project, folder / "out", folder / "scratch"
        self.heard = Recorder()

    def plan(self, targets, *, archs="9.0", runner=CPU, revision=None):
        """`targets` is the YAML under that key. Without `revision`, the working tree is committed first."""
        self.revision = revision or self.project.commit()
        text = f'TORCH_CUDA_ARCH_LIST: "{archs}"\ntargets:\n' + textwrap.indent(textwrap.dedent(targets), "  ")
        matrix = load_matrix(text.encode())
        jobs = assign_runners(matrix, required_definitions(matrix), AvailableRunners((runner,), "1"), BuildOptions())
        return Fingerprinter(Tree(Repository(self.project.root).tree(self.revision)), self.revision).stamp(jobs)

    def start(self, jobs, *, in_place=False, fail_fast=False, **options):
        root = self.project.root
        source = WorkingTree(root) if in_place else CommitSource(Repository(root), self.revision, self.scratch)
        cache = Path(os.environ["CI_BOT_CACHE_DIR"])
        self.heard = Recorder()
        return run_jobs(jobs, source, self.out, fail_fast=fail_fast, cache=cache, listener=self.heard, **options)

    def run(self, targets, *, in_place=False, fail_fast=False, **options):
        return self.start(self.plan(targets, **options), in_place=in_place, fail_fast=fail_fast)

    def test(self, script, keys="", *, runner=CPU, **options):
        """Runs a job that has only this `test`, and returns its result. `keys` are more lines of its target."""
        lines = ["test: |", textwrap.indent(textwrap.dedent(script), "  "), "gpus: 0" * (runner is CPU), keys]
        (result,) = self.run("t:\n" + textwrap.indent("\n".join(lines), "  "), runner=runner, **options)
        return result

    def log(self, job_id="t-sm_90"):
        return self.heard.lines[job_id]

    def files(self, job_id="t-sm_90"):
        folder = self.out / job_id
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def said(result):
    return "\n".join(map(str, result.problems))


def warned(result):
    return "\n".join(map(str, result.warnings))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
