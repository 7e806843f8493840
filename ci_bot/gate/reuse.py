"""Reuse: whether each job of a new pipeline must run, and why. It is one pure function, `decide_reuse`.

A required job is left out only if it is waived, if the command does not choose it, or if it has recently passed with
the same fingerprint. An advisory job is also left out where it would stand in the way of the others, and a benchmark
where the change cannot affect it. The plan, the comment, the JSON of `ci-bot local` and the log all show the reasons
that are given here.

A test that starts by this decision can still be spared when its build has ended. See `pipeline/compare.py`.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ci_bot.errors import listed
from ci_bot.gate.evidence import Evidence, latest_results
from ci_bot.model.job import Job
from ci_bot.model.record import DAY, JobRecord, Time, short_id

MAX_RESULT_AGE_DAYS = 14

Cause = Literal[
    "waived",
    "passed",
    "same bytes",
    "as on the base",
    "base needed",
    "base not needed",
    "not chosen",
    "advisory",
    "no runner",
    "outputs expired",
    "outputs unapproved",
    "reuse is off",
    "run deleted",
    "failed",
    "too old",
    "unfinished",
    "tied to commit",
    "inputs changed",
    "build changed",
    "changed",
    "no result",
    "unreadable",
]
_WORDS: dict[Cause, str] = {
    "waived": "waived on this commit",
    "passed": "passed in run {run}",
    "same bytes": "passed in run {run} on the same loaded bytes as its build gives now",
    "as on the base": "the benchmark and the inputs of its build are the same as on the base",
    "base needed": "a benchmark is timed against this build of the base, and no earlier outputs can be used",
    "base not needed": "no benchmark that starts needs this build of the base",
    "not chosen": "not chosen by the command",
    "advisory": "advisory, and this command or event starts only required jobs",
    "no runner": "advisory, and no runner can take it or its build",
    "outputs expired": "passed in run {run}, but a test needs the outputs, and they have expired or are damaged",
    "outputs unapproved": "passed in run {run} of a fork's earlier commit, whose outputs no job with secrets may run",
    "reuse is off": "this command or event reuses nothing",
    "run deleted": "passed in run {run}, but may have failed since in a run that was deleted",
    "failed": "failed in run {run}",
    "too old": f"passed in run {{run}}, which is more than {MAX_RESULT_AGE_DAYS} days old",
    "unfinished": "did not finish in run {run}",
    "tied to commit": "`reuse: false` or `checkout: {{history: true}}` keeps a pass from counting on another commit",
    "inputs changed": "these inputs differ from {commit}: {files}",
    "build changed": "the build that this test needs has changed",
    "changed": (
        "no changed input was found, so the definition, the runner, the environment, the policy's `epoch` "
        "or `quarantine`, or the bot's version may have changed"
    ),
    "no result": "no earlier result was found",
    "unreadable": "an earlier commit, its results or its outputs could not be read",
}
#: These causes are given for a job that has run before with another fingerprint, when no changed input is known.
CAUSES_OF_ANOTHER_FINGERPRINT: tuple[Cause, ...] = ("tied to commit", "build changed", "changed")
#: A path is cut to its last characters, because the reasons of all jobs must fit into one output of the workflow.
_MAX_PATH_CHARACTERS = 100


@dataclass(frozen=True)
class ReuseReason:
    """Why a job runs, or why it does not."""

    cause: Cause
    #: The earlier run that the cause speaks of, if it speaks of one.
    run_id: int | None = None
    #: The earlier commit that the job's inputs were compared with, and the paths that differ.
    commit: str = ""
    files: tuple[str, ...] = ()

    def describe(self, max_files: int = 3) -> str:
        """The reason in words, such as "passed in run 12"."""
        limit = _MAX_PATH_CHARACTERS
        files = (path if len(path) <= limit else f"...{path[3 - limit :]}" for path in self.files)
        return _WORDS[self.cause].format(run=self.run_id, commit=self.commit[:12], files=listed(files, max_files))


@dataclass(frozen=True)
class ReuseDecision:
    """Whether one job starts, and why."""

    job: Job
    starts: bool
    reason: ReuseReason


@dataclass(frozen=True)
class ChangedInputs:
    """The inputs of a job that were added, edited or removed since an earlier commit."""

    commit: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class ReuseFacts:
    """All that `decide_reuse` goes by. `pipeline/facts.py` reads it from the forge."""

    #: Every job of the pipeline's tiers, and the ids of those that the command chooses and those that are waived.
    jobs: Sequence[Job]
    chosen: Collection[str]
    waived: Collection[str] = ()
    #: False for a command or an event that runs its jobs whether they have passed or not.
    may_reuse: bool = True
    #: False for a command or an event that is only after the gate, which an advisory job could only hold up.
    starts_advisory: bool = True
    #: The records of the earlier runs whose results can count.
    evidence: Evidence = field(default_factory=Evidence)
    now: Time = 0
    #: By the fingerprint of a passed build, the run from which its outputs can still be handed to a test.
    kept_outputs: Mapping[str, int] = field(default_factory=dict)
    #: The fingerprints of the builds whose kept outputs may not be used. `fork_outputs.py` says why.
    unapproved_outputs: Collection[str] = ()
    #: The next three only explain a decision, and never change one. These records are of runs too old to count.
    expired: Sequence[JobRecord] = ()
    #: By job id.
    changed_inputs: Mapping[str, ChangedInputs] = field(default_factory=dict)
    #: The causes that could be untrue, because a request for what they speak of has failed.
    in_doubt: Collection[Cause] = ()


def decide_reuse(facts: ReuseFacts) -> list[ReuseDecision]:
    """A decision for each of the jobs, in their order."""
    earlier = _EarlierRuns(facts)
    passes = earlier.recent_passes if facts.may_reuse else {}
    own_jobs = [job for job in facts.jobs if not (job.base_commit or job.is_as_on_base)]
    open_jobs = [job for job in own_jobs if job.id not in facts.waived and job.fingerprint not in passes]
    spared = _advisory_jobs_to_leave_out([job for job in open_jobs if job.id in facts.chosen], facts)
    wanted = {job.id: job for job in open_jobs if job.id in facts.chosen and job.id not in spared}
    # A test cannot run without its build's outputs. So the build starts too, chosen or not, unless they are kept.
    needs = [job.needs for job in wanted.values() if job.needs]
    rebuilt = {
        need.id for need in needs if need.fingerprint not in passes or need.fingerprint not in facts.kept_outputs
    }
    bases = (job.base_build for job in wanted.values())
    rebuilt |= {base.id for base in bases if base and base.fingerprint not in facts.kept_outputs}

    def decide(job: Job) -> ReuseDecision:
        passed = passes.get(job.fingerprint)
        if passed and job.fingerprint in facts.unapproved_outputs:
            return ReuseDecision(job, True, ReuseReason("outputs unapproved", passed.run_id))
        if job.is_as_on_base:
            return ReuseDecision(job, False, ReuseReason("as on the base"))
        if job.base_commit and not passed:
            kept_in = facts.kept_outputs.get(job.fingerprint)
            cause: Cause = "base needed" if job.id in rebuilt else "passed" if kept_in else "base not needed"
            return ReuseDecision(job, job.id in rebuilt, ReuseReason(cause, kept_in))
        if job.id in wanted or job.id in rebuilt:
            reason = ReuseReason("outputs expired", passed.run_id) if passed else earlier.why_no_pass_counts(job)
            return ReuseDecision(job, True, ReuseReason("unreadable") if reason.cause in facts.in_doubt else reason)
        if job.id in facts.waived:
            return ReuseDecision(job, False, ReuseReason("waived"))
        if passed:
            return ReuseDecision(job, False, ReuseReason("same bytes" if passed.ran_as else "passed", passed.run_id))
        return ReuseDecision(job, False, ReuseReason(spared.get(job.id, "not chosen")))

    return [decide(job) for job in facts.jobs]


def _advisory_jobs_to_leave_out(jobs: Sequence[Job], facts: ReuseFacts) -> dict[str, Cause]:
    """By id, why these advisory jobs do not start. One without a runner would have the whole command refused."""
    advisory = [job for job in jobs if job.is_advisory]
    if not facts.starts_advisory:
        return {job.id: "advisory" for job in advisory}
    stranded = {job.id for job in facts.jobs if job.no_runner}
    return {job.id: "no runner" for job in advisory if job.no_runner or (job.needs and job.needs.id in stranded)}


def is_recent(record: JobRecord, now: Time) -> bool:
    return now - record.completed_at <= MAX_RESULT_AGE_DAYS * DAY


def has_expired(records_of_one_run: Iterable[JobRecord], now: Time) -> bool:
    """Whether a run is too old for another commit to reuse.

    The gate counts every job of a run that it reads. So if one of the run's results is too old, the whole run is too
    old, even when another of its jobs was re-run today.
    """
    return any(record.is_result and not is_recent(record, now) for record in records_of_one_run)


@dataclass(frozen=True)
class _EarlierRuns:
    """The facts' job records, sorted once for the questions that are asked about each job."""

    facts: ReuseFacts

    @cached_property
    def recent_passes(self) -> dict[str, JobRecord]:
        """By fingerprint, the latest result, if that is a pass and recent enough to rely on."""
        latest, now = latest_results(self.facts.evidence.records), self.facts.now
        return {key: record for key, record in latest.items() if record.state == "passed" and is_recent(record, now)}

    def why_no_pass_counts(self, job: Job) -> ReuseReason:
        if not self.facts.may_reuse:
            return ReuseReason("reuse is off")
        if result := self._results.get(job.fingerprint):
            if result.state == "failed":
                return ReuseReason("failed", result.run_id)
            return ReuseReason("run deleted" if result in self.facts.evidence.overturned else "too old", result.run_id)
        if record := self._last_records.get(job.fingerprint):
            return ReuseReason("unfinished", record.run_id)
        if (last_run := self._last_runs.get(short_id(job))) is None:
            return ReuseReason("no result")
        # The job has run before, with another fingerprint.
        if (changed := self.facts.changed_inputs.get(job.id)) and changed.files:
            return ReuseReason("inputs changed", commit=changed.commit, files=changed.files)
        if not job.recipe.reuse or job.recipe.checkout.history:
            return ReuseReason("tied to commit")
        if job.needs and self._first_runs.get(job.needs.fingerprint, math.inf) > last_run:
            return ReuseReason("build changed")
        return ReuseReason("changed")

    @cached_property
    def _records(self) -> list[JobRecord]:
        return [*self.facts.expired, *self.facts.evidence.overturned, *self.facts.evidence.records]

    @cached_property
    def _results(self) -> dict[str, JobRecord]:
        return latest_results(self._records)

    @cached_property
    def _last_records(self) -> dict[str, JobRecord]:
        return {record.fingerprint: record for record in sorted(self._records, key=lambda record: record.run_id)}

    @cached_property
    def _last_runs(self) -> dict[str, int]:
        """By short id, the last run that had the job, with any fingerprint."""
        return dict(sorted((record.short_id, record.run_id) for record in self._records))

    @cached_property
    def _first_runs(self) -> dict[str, int]:
        """By fingerprint, the first run that had it."""
        return dict(sorted(((record.fingerprint, record.run_id) for record in self._records), reverse=True))
