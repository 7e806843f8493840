"""The verdict: one pure function from the index, the required jobs and GitHub's job records."""

from dataclasses import dataclass

from ci_bot.errors import counted, listed
from ci_bot.model.checklist import Checklist, Item
from ci_bot.model.evidence import Evidence, JobRecord, latest_results
from ci_bot.model.index import Entry, Index, State, Status

MAX_DESCRIPTION = 140
_WAITING = "Waiting for the re-run of a job whose pass this commit reuses"


@dataclass(frozen=True)
class Verdict:
    state: State
    description: str
    #: The run that the status links to, where it is not the one that writes it.
    run_id: int | None = None


@dataclass(frozen=True)
class Standing:
    """Where one status of a commit stands, and what it rests on."""

    status: Status
    index: Index
    checklist: Checklist
    evidence: Evidence


def decide(index: Index, checklist: Checklist, evidence: Evidence, prefix: str) -> Verdict:
    """The first rule that holds gives the verdict."""
    verdict = _decide(index, checklist, evidence, prefix)
    return Verdict(verdict.state, fit_description(verdict.description), verdict.run_id)


def _decide(index: Index, checklist: Checklist, evidence: Evidence, prefix: str) -> Verdict:
    if skip := skip_in_force(index):
        return Verdict("success", f"Skipped by {skip.author}: {skip.reason}", skip.run_id)

    pipelines = [entry for entry in index.entries if entry.started]
    for entry in reversed(pipelines):
        if entry.run_id in evidence.running:
            return Verdict("pending", f"Running {counted(entry.started, 'job')}", entry.run_id)

    waived = waivers(index, checklist)
    results = latest_results(evidence.records)
    wanted = [item for item in checklist.items if item.id not in waived]
    decided = [(item, results[item.fingerprint]) for item in wanted if item.fingerprint in results]
    passed = [item for item, record in decided if record.state == "passed"]
    last = index.last("run")
    if awaited := _awaited_run([record for _, record in decided], evidence):
        remedy = f"; {prefix} run if it stays so" if last and last.pull else ""
        return Verdict("pending", f"{_WAITING}{remedy}", awaited)

    if failed := [(item, record) for item, record in decided if record.state == "failed"]:
        names = listed((item.id for item, _ in failed), 3)
        return Verdict("failure", f"{len(failed)} of {len(checklist.items)} failed: {names}", failed[0][1].run_id)

    link = last.run_id if last else None
    if checklist.changes.dropped and not drop_is_approved(index):
        dropped = checklist.changes.dropped
        remedy = f"needs {prefix} run from the override role"
        return Verdict(
            "pending", f"Drops {counted(len(dropped), 'required job')}; {remedy}: {listed(dropped, 3)}", link
        )

    if not checklist.items:
        return Verdict("pending", f"There is no valid matrix; {prefix} run says why", link)
    if len(passed) == len(wanted):
        return Verdict("success", _tally(passed, waived, evidence), link)

    # A command that came from no pull request cannot be given again in a comment.
    run = f"{prefix} run" + (f" --tier {checklist.tier}" if checklist.tier else "")
    remedy = f"; {run} for the rest" if last is None or last.pull else ""
    progress = f"{len(passed)} of {len(wanted)} passed{remedy}{_waived_by(waived)}"
    if last and _ended_early(last, evidence):
        return Verdict("error", f"Cancelled: {progress}", link)
    if last and not last.pull:
        # Nobody can ask for the rest, and a merge queue would wait for it.
        return Verdict("error", f"{progress}; a run that held a result is gone", link)
    return Verdict("pending", progress, link)


def skip_in_force(index: Index) -> Entry | None:
    last = index.last("skip", "run")
    return last if last and last.action == "skip" else None


def waivers(index: Index, checklist: Checklist) -> dict[str, Entry]:
    """The id of each waived job, and the command that waived it."""
    entries = [entry for entry in (*index.entries, *index.borrowed) if entry.waives]
    return {job: entry for entry in entries for job in checklist.waived_by(entry.waives)}


def waits_for(status: Status | None, run_id: int) -> bool:
    """Whether the status is pending on the re-run of a run that tested another commit."""
    return status is not None and status.description.startswith(_WAITING) and status.linked_run == run_id


def _awaited_run(results: list[JobRecord], evidence: Evidence) -> int | None:
    reused = {(record.run_id, record.fingerprint) for record in results if record.state == "passed"}
    repeats = [record for record in evidence.records if record.is_unfinished and record.run_id in evidence.repeating]
    return next((record.run_id for record in repeats if (record.run_id, record.fingerprint) in reused), None)


def drop_is_approved(index: Index) -> bool:
    base = index.deciding.basis.base if index.deciding else None
    return any(entry.action == "run" and entry.override and entry.basis.base == base for entry in index.entries)


def _ended_early(run: Entry, evidence: Evidence) -> bool:
    """Whether a job that the run started has no result: it was cancelled, or it left no record at all."""
    records = (*evidence.records, *evidence.overturned)
    finished = {record.fingerprint for record in records if record.run_id == run.run_id and record.is_result}
    return len(finished) < run.started and run.run_id not in evidence.deleted


def _tally(passed: list[Item], waived: dict[str, Entry], evidence: Evidence) -> str:
    tested = [item for item in passed if item.fingerprint not in evidence.ran_no_test]
    counts = [f"{len(passed)} passed", f"{sum(item.uses_gpu for item in tested)} on a GPU"]
    if untested := sum(item.untested for item in passed):
        counts.append(f"{untested} built, not tested")
    if len(tested) < len(passed):
        counts.append(f"{len(passed) - len(tested)} not tested, as no test ran")
    return ", ".join(counts) + _waived_by(waived)


def _waived_by(waived: dict[str, Entry]) -> str:
    if not waived:
        return ""
    authors = listed(dict.fromkeys(entry.author for entry in waived.values()), 2)
    reasons = "; ".join(dict.fromkeys(entry.reason for entry in waived.values()))
    return f"; {len(waived)} waived by {authors}: {listed(waived, 2)} ({reasons})"


def fit_description(text: str) -> str:
    """GitHub refuses a description that is longer than 140 characters, or has one outside the basic plane."""
    plain = "".join(char if char.isprintable() and ord(char) <= 0xFFFF else "?" for char in " ".join(text.split()))
    return plain if len(plain) <= MAX_DESCRIPTION else plain[: MAX_DESCRIPTION - 3] + "..."
