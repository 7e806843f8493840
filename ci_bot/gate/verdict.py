"""The verdict: the state and the description that a status should have. It is one pure function, `decide`."""

from collections.abc import Iterable
from dataclasses import dataclass

from ci_bot.errors import counted, listed
from ci_bot.gate.evidence import Evidence, latest_results
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.model.record import JobRecord
from ci_bot.model.required import RequiredJob, RequiredJobs
from ci_bot.model.status import CommitStatus, StatusState

MAX_DESCRIPTION = 140
_WAITING = "Waiting for the re-run of a job whose pass this commit reuses"


@dataclass(frozen=True)
class Verdict:
    """What a status should say."""

    state: StatusState
    description: str
    #: The run that the status links to. With None it links to the run that writes it.
    run_id: int | None = None


@dataclass(frozen=True)
class StatusSnapshot:
    """One status of a commit, together with the three things that its verdict was drawn from."""

    status: CommitStatus
    history: StatusHistory
    required: RequiredJobs
    evidence: Evidence


def decide(history: StatusHistory, required: RequiredJobs, evidence: Evidence, prefix: str) -> Verdict:
    """Applies the rules of "The gate" in docs/comments.md, in their order. `prefix` is what a command starts with."""
    verdict = _first_rule_that_holds(history, required, evidence, prefix)
    return Verdict(verdict.state, fit_description(verdict.description), verdict.run_id)


def _first_rule_that_holds(history: StatusHistory, required: RequiredJobs, evidence: Evidence, prefix: str) -> Verdict:
    if skip := skip_in_force(history):
        return Verdict("success", f"Skipped by {skip.author}: {skip.reason}", skip.run_id)

    if running := [entry for entry in history.entries if _is_awaited(entry, required, evidence)]:
        return Verdict("pending", f"Running {counted(running[-1].started, 'job')}", running[-1].run_id)

    waived = waivers(history, required)
    results = latest_results(evidence.records)
    wanted = [job for job in required.deciding if job.id not in waived]
    decided = [(job, results[job.fingerprint]) for job in wanted if job.fingerprint in results]
    passed = [job for job, record in decided if record.state == "passed"]
    last = history.last("run")
    if awaited := _awaited_run([record for _, record in decided], evidence):
        remedy = f"; {prefix} run if it stays so" if last and last.pull else ""
        return Verdict("pending", f"{_WAITING}{remedy}", awaited)

    if failed := [(job, record) for job, record in decided if record.state == "failed"]:
        names = listed((job.id for job, _ in failed), 3)
        return Verdict("failure", f"{len(failed)} of {len(required.deciding)} failed: {names}", failed[0][1].run_id)

    link = last.run_id if last else None
    if required.changes.dropped and not drop_is_approved(history):
        dropped = required.changes.dropped
        remedy = f"needs {prefix} run from the override role"
        return Verdict(
            "pending", f"Drops {counted(len(dropped), 'required job')}; {remedy}: {listed(dropped, 3)}", link
        )

    if not required.jobs:
        return Verdict("pending", f"There is no valid matrix; {prefix} run says why", link)
    if not required.deciding:
        return Verdict("error", "Every job is advisory, and those alone are no pass; make a target required", link)
    if len(passed) == len(wanted):
        advisory = _describe_advisory_failures(required, waived, results)
        return Verdict("success", _describe_passes(passed, evidence) + _describe_waivers(waived) + advisory, link)

    # Only a pull request has a place to comment, so only there is a comment offered as the remedy.
    run = f"{prefix} run" + (f" --tier {required.tier}" if required.tier else "")
    is_on_pull = last is None or last.pull or history.entries[-1].pull
    remedy = f"; {run} for the rest" if is_on_pull else ""
    progress = f"{len(passed)} of {len(wanted)} passed{remedy}{_describe_waivers(waived)}"
    if last and _ended_early(last, required, evidence):
        return Verdict("error", f"Cancelled: {progress}", link)
    if not is_on_pull:
        # Nobody can ask for the other jobs here, and a merge queue would wait for a pending status until it times out.
        return Verdict("error", f"{progress}; a run that held a result is gone", link)
    return Verdict("pending", progress, link)


def skip_in_force(history: StatusHistory) -> HistoryEntry | None:
    """The skip of the whole commit, unless a `run` came after it."""
    last = history.last("skip", "run")
    return last if last and last.action == "skip" else None


def waivers(history: StatusHistory, required: RequiredJobs) -> dict[str, HistoryEntry]:
    """The id of each waived job, and the command that waived it."""
    entries = [entry for entry in (*history.entries, *history.borrowed) if entry.waives]
    return {job: entry for entry in entries for job in required.waived_by(entry.waives)}


def waits_for(status: CommitStatus | None, run_id: int) -> bool:
    """Whether the status is pending because this run, which tested another commit, is repeating a job."""
    return status is not None and status.description.startswith(_WAITING) and status.linked_run == run_id


def drop_is_approved(history: StatusHistory) -> bool:
    """Whether someone with the override role gave a `run` while the pull request had its present merge base."""
    base = history.deciding.pinned.base if history.deciding else None
    return any(entry.action == "run" and entry.override and entry.pinned.base == base for entry in history.entries)


def fit_description(text: str) -> str:
    """GitHub refuses a description that is longer than 140 characters, or has a character such as an emoji."""
    plain = "".join(char if char.isprintable() and ord(char) <= 0xFFFF else "?" for char in " ".join(text.split()))
    return plain if len(plain) <= MAX_DESCRIPTION else plain[: MAX_DESCRIPTION - 3] + "..."


def has_only_advisory_jobs_left(run: HistoryEntry, required: RequiredJobs, records: Iterable[JobRecord]) -> bool:
    """Whether the run started advisory jobs, and each other job that it started is seen to have a result.

    Results are counted, and not unfinished jobs, because GitHub lists a job of the second stage only when it starts.
    """
    if not run.advisory or run.advisory == run.started:
        return run.advisory > 0
    own = [record for record in records if record.run_id == run.run_id]
    # The results of a first attempt do not tell which jobs a re-run is still going to repeat.
    if run.reported or any(record.attempt > 1 for record in own):
        return False
    finished = {record.fingerprint for record in own if record.is_result}
    return sum(job.fingerprint in finished for job in required.deciding) >= run.started - run.advisory


def _is_awaited(run: HistoryEntry, required: RequiredJobs, evidence: Evidence) -> bool:
    is_running = run.started > 0 and run.run_id in evidence.running
    return is_running and not has_only_advisory_jobs_left(run, required, evidence.records)


def _awaited_run(results: list[JobRecord], evidence: Evidence) -> int | None:
    """A run that is repeating one of the passes among `results`. That job could still fail."""
    reused = {(record.run_id, record.fingerprint) for record in results if record.state == "passed"}
    repeats = [record for record in evidence.records if record.is_unfinished and record.run_id in evidence.repeating]
    return next((record.run_id for record in repeats if (record.run_id, record.fingerprint) in reused), None)


def _ended_early(run: HistoryEntry, required: RequiredJobs, evidence: Evidence) -> bool:
    """Whether a job that the run started has no result, and is not advisory. It was cancelled, or left no record."""
    records = (*evidence.records, *evidence.overturned)
    finished = {record.own_fingerprint for record in records if record.run_id == run.run_id and record.is_result}
    finished -= {job.fingerprint for job in required.jobs if job.is_advisory}
    return len(finished) < run.started - run.advisory - run.spared and run.run_id not in evidence.deleted


def _describe_passes(passed: list[RequiredJob], evidence: Evidence) -> str:
    # A shard may well have no test, so it counts as tested if another shard of its job ran one.
    with_tests = {job.whole_id for job in passed if job.fingerprint not in evidence.ran_no_test}
    tested = [job for job in passed if job.whole_id in with_tests]
    counts = [f"{len(passed)} passed", f"{sum(job.uses_gpu for job in tested)} on a GPU"]
    if untested := sum(job.untested for job in passed):
        counts.append(f"{untested} built, not tested")
    # A benchmark that did not run had the base's bytes, and so lacks nothing.
    if idle := sum(job.whole_id not in with_tests and not job.is_bench for job in passed):
        counts.append(f"{idle} not tested, as no test ran")
    return ", ".join(counts)


def _describe_advisory_failures(
    required: RequiredJobs, waived: dict[str, HistoryEntry], results: dict[str, JobRecord]
) -> str:
    shown = [job for job in required.jobs if job.is_advisory and job.id not in waived and job.fingerprint in results]
    failed = [job.id for job in shown if results[job.fingerprint].state == "failed"]
    return f"; {counted(len(failed), 'advisory job')} failed: {listed(failed, 2)}" if failed else ""


def _describe_waivers(waived: dict[str, HistoryEntry]) -> str:
    if not waived:
        return ""
    authors = listed(dict.fromkeys(entry.author for entry in waived.values()), 2)
    reasons = "; ".join(dict.fromkeys(entry.reason for entry in waived.values()))
    return f"; {len(waived)} waived by {authors}: {listed(waived, 2)} ({reasons})"
