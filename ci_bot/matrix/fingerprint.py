"""A job's fingerprint: a hash of everything that its result depends on."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ci_bot import FIRST_VERSION, __version__
from ci_bot.errors import counted
from ci_bot.matrix.inputs import select_inputs
from ci_bot.model.job import FINGERPRINT_DIGITS, Baseline, Job, NeededJob
from ci_bot.model.tree import Tree

_log = logging.getLogger(__name__)


def _described(baseline: Baseline) -> list[object]:
    """The base's commit is left out, so that a result still counts after a merge that leaves its build alone."""
    return [baseline.build and baseline.build.fingerprint, baseline.has_same_benchmark, baseline.is_broken]


@dataclass(frozen=True)
class Fingerprinter:
    """Works out the fingerprints of jobs on one commit. It hashes each distinct set of inputs only once."""

    tree: Tree
    commit: str
    #: The version of the bot whose rules apply. An earlier pipeline's jobs are fingerprinted with that pipeline's.
    version: str = __version__
    _input_hashes: dict[object, str] = field(default_factory=dict)

    def of(self, job: Job) -> str:
        """The job's fingerprint. If it needs another job, that job's fingerprint must be filled in already."""
        options = job.options
        # Defaults are left out, so that a key added in a later version leaves older fingerprints as they were.
        described = {
            "id": job.matrix_id,
            "archs": [str(arch) for arch in job.archs],
            "axes": job.axes,
            # `required` and `tiers` are not here. A job that becomes required is the same work, and keeps its failures.
            **({"shard": [job.shard, job.shards]} if job.shards > 1 else {}),
            "recipe": job.recipe.model_dump(mode="json", exclude_defaults=True),
            # The order of the macros decides the names of the archives. It is listed here because the JSON below sorts
            # its keys, which would lose it.
            "variants": [list(grid) for grid in job.recipe.variants],
            # Of two flags that disagree the later one wins, so the order of the ranges counts too.
            **({"ranges": list(job.recipe.arch_flags)} if job.recipe.arch_flags else {}),
            "gpus": job.gpus,
            "runner": job.runner.model_dump(mode="json", exclude_defaults=True),
            "epoch": job.epoch,
            # A pass may owe itself to any of the patterns. Their reasons change nothing.
            **({"quarantine": sorted(job.quarantine)} if job.quarantine else {}),
            "version": self.version,
            "needs": job.needs and job.needs.fingerprint,
            **({"baseline": _described(job.baseline)} if job.baseline else {}),
            "experiment": options.is_experiment
            and [options.compiler, options.enable, options.disable, options.skip_test],
            "commit": None if job.recipe.reuse else self.commit,
            "inputs": self._inputs_hash(job),
        }
        # The first release did not hash these two, and its fingerprints must still come out the same.
        if self.version != FIRST_VERSION:
            described["history"] = self.commit if job.recipe.checkout.history else None
            described["circumstances"] = job.circumstances
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:FINGERPRINT_DIGITS]

    def stamp(self, jobs: Sequence[Job]) -> list[Job]:
        """Copies of the jobs with their fingerprints filled in, and those of the jobs that they need."""
        builds = {job.id: self.of(job) for job in jobs if not job.needs}
        linked = [replace(job, needs=job.needs and NeededJob(job.needs.id, builds[job.needs.id])) for job in jobs]
        return [replace(job, fingerprint=builds.get(job.id) or self.of(job)) for job in linked]

    def _inputs_hash(self, job: Job) -> str:
        key = (job.recipe.inputs, job.recipe.sources, job.recipe.archives, job.ignore, job.matrix_file)
        if key not in self._input_hashes:
            entries, paths = self.tree.entries, select_inputs(job, self.tree)
            listing = "".join([f"{entries[path]} {path}\0" for path in paths])
            self._input_hashes[key] = hashlib.sha256(listing.encode(errors="surrogatepass")).hexdigest()
            _log.debug(
                "At %.12s, %s has %s, with the hash %.12s.",
                self.commit,
                job.id,
                counted(len(paths), "input"),
                self._input_hashes[key],
            )
        return self._input_hashes[key]
