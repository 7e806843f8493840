"""Runs jobs with `shards`, `retries` and a quarantine, on suites whose tests write down each time that they run."""

import textwrap
from collections import Counter
from dataclasses import replace

from ci_bot.git import Repository
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.model.tree import Tree
from tests.worker.rig import CPU


class Suite:
    """The tests find the file for their names in the variable RAN."""

    def __init__(self, rig, folder):
        self.rig, self._file = rig, folder / "ran"
        self._file.touch()

    @property
    def ran(self):
        return Counter(self._file.read_text().split())

    def shards(self, script, shards, *, retries=0, quarantine=(), keys="", env="", runner=CPU):
        lines = ["test: |", textwrap.indent(textwrap.dedent(script), "  "), "gpus: 0" * (runner is CPU), keys]
        lines += [f"retries: {retries}", f"env: {{RAN: {self._file}, {env}}}"]
        (job,) = self.rig.plan("t:\n" + textwrap.indent("\n".join(lines), "  "), runner=runner)
        job = replace(job, shards=shards, quarantine=dict.fromkeys(quarantine, "it is known"))
        jobs = [replace(job, id=f"t-{shard}", shard=shard) for shard in range(1, shards + 1)]
        tree = Tree(Repository(self.rig.project.root).tree(self.rig.revision))
        return self.rig.start(Fingerprinter(tree, self.rig.revision).stamp(jobs))

    def job(self, script, **options):
        return self.shards(script, 1, **options)[0]


def states(results):
    return [result.state for result in results]


def names(tests):
    """The last part of each test's name."""
    return sorted(test.name.replace("::", ".").rpartition(".")[2] for test in tests)
