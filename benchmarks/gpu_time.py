"""Measures how long jobs hold a GPU with `needs` and without it, and how long the bot takes to start a test.

    python -m benchmarks.gpu_time [--runs N] [--build-seconds S]

This benchmark needs a GPU. A job's time is that of one whole `ci-bot event job` process with an empty compile cache. It
leaves out what happens on GitHub around that process: waiting for a runner, installing the bot and moving artifacts.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import CI_BOT, spread, timed
from ci_bot.git import Repository
from ci_bot.machine.capacity import cores
from ci_bot.machine.gpu import find_gpus
from ci_bot.matrix.definitions import required_definitions
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import AvailableRunners, assign_runners
from ci_bot.matrix.schema import load_matrix
from ci_bot.model import wire
from ci_bot.model.job import BuildOptions, JobAssignment
from ci_bot.model.runner import Runner
from ci_bot.model.tree import Tree

ROOT = Path(__file__).parents[1]

MATRIX = """
TORCH_CUDA_ARCH_LIST: "%s"
targets:
  build:
    sources: &sources [kernels/*.cu, "!kernels/wgmma.cu"]
  test:
    needs: build
    test: &test |
      date +%%s.%%N > "$FIRST_LINE"
      mkdir checked && cp "${CI_BOT_IN:-$CI_BOT_OUT}"/{reduce,matmul}_* checked
      "$PYTHON" checks/run.py checked
  both:
    sources: *sources
    test: *test
"""
# This kernel is slow to compile, as template-heavy kernels are. Copies of it make the build as long as is asked for.
BALLAST = """
extern "C" __global__ void ballast_%d(float* x) {
  float value = x[threadIdx.x];
#pragma unroll
  for (int i = 1; i <= 150; ++i) value = sinf(value * i) + powf(value, 0.5f + i);
  x[threadIdx.x] = value;
}
"""


class ExampleProject:
    """A git repository with the example kernels, and `ballast` more sources that are slow to compile."""

    def __init__(self, folder, gpu, ballast):
        self.folder, self.root = folder, folder / "project"
        for name in ("kernels", "checks"):
            shutil.copytree(ROOT / "examples" / name, self.root / name)
        for number in range(ballast):
            (self.root / f"kernels/ballast{number}.cu").write_text(BALLAST % number)
        repository = Repository(self.root)
        repository.git("init", "--quiet")
        repository.git("add", "--all")
        repository.git("-c", "user.name=ci-bot", "-c", "user.email=ci-bot@localhost", "commit", "--message=Start")
        self.commit = repository.resolve("HEAD")
        runners = (Runner(name="cpu", labels=("cpu",)), Runner(name="gpu", labels=("gpu",), arch=str(gpu.arch)))
        matrix = load_matrix((MATRIX % gpu.arch).encode())
        jobs = assign_runners(matrix, required_definitions(matrix), AvailableRunners(runners, "1"), BuildOptions())
        stamped = Fingerprinter(Tree(repository.tree(self.commit)), self.commit).stamp(jobs)
        self.jobs = {job.target: job for job in stamped}

    def run(self, target):
        """Runs the target's job. Returns the seconds that it took, and the seconds until its test's first line ran."""
        job, temporary = self.jobs[target], self.folder / target
        shutil.rmtree(temporary, ignore_errors=True)
        if job.needs:
            shutil.copytree(self.folder / "build/ci-bot-job/out" / job.needs.id, temporary / "ci-bot-job/in")
        first_line = temporary / "first-line"
        env = {
            **({} if job.gpus else {"CUDA_VISIBLE_DEVICES": ""}),
            "CI_BOT_JOB": json.dumps({"job": wire.encode(JobAssignment(job, True, False))}),
            "CI_BOT_CACHE_DIR": str(temporary / "cache"),
            "RUNNER_TEMP": str(temporary),
            "FIRST_LINE": str(first_line),
            "PYTHON": sys.executable,
        }
        start = time.time()
        seconds = timed([*CI_BOT, "event", "job"], self.root, env).seconds
        return seconds, float(first_line.read_text()) - start if job.recipe.test else None


def measure(title, project, *, builds, tests):
    built, _ = project.run("build")
    without = [project.run("both")[0] for _ in range(builds)]
    held, share = zip(*(project.run("test") for _ in range(tests)), strict=True)
    print(f"{title}: the build takes {built:.1f} s")
    print(f"  GPU held without needs  {spread(without, ' s')}")
    print(f"  GPU held with needs     {spread(held, ' s')}")
    print(f"  ratio                   {statistics.median(held) / statistics.median(without):.3f}")
    print(f"  before the test's first line  {spread(share, ' s')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5, help="how often each job runs; the long build runs once")
    parser.add_argument("--build-seconds", type=float, default=60, help="how long the long build is to take")
    args = parser.parse_args()
    gpu, *_ = find_gpus(os.environ) or sys.exit("This benchmark needs a GPU.")
    print(f"{gpu}, {cores()} cores")
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        examples = ExampleProject(Path(scratch, "examples"), gpu, 0)
        measure("The examples", examples, builds=args.runs, tests=args.runs)
        overhead, _ = examples.run("build")
        one_each, _ = ExampleProject(Path(scratch, "trial"), gpu, cores()).run("build")
        ballast = cores() * math.ceil(args.build_seconds / (one_each - overhead))
        long = ExampleProject(Path(scratch, "long"), gpu, ballast)
        measure(f"With {ballast} more sources", long, builds=1, tests=args.runs)


if __name__ == "__main__":
    main()
