"""Keeps a deleted run's failures from being forgotten, which would let the pass before each one stand.

Anyone with write access can delete a run, and its job records go with it. Nobody can delete a status. So every status
notes the jobs that stand failed, and once a run is found missing, a pass counts only if it came after those failures.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ci_bot import FIRST_VERSION
from ci_bot.model.checklist import Item
from ci_bot.model.evidence import Evidence, JobRecord, latest_results
from ci_bot.model.index import Entry, Index

#: A status notes a job by this many digits of its fingerprint. Two jobs that share them are only run again together.
_DIGITS = 4
#: A status has room for this many. Beyond that it says that any job may have failed.
_MAX_NOTED = 40
_ANY = "any"


def without_overturned_passes(evidence: Evidence, indexes: Sequence[Index]) -> Evidence:
    """Moves each pass that a deleted run's failure may have come after from `records` to `overturned`."""
    if not evidence.deleted:
        return evidence
    unnoted = [run_id for index in indexes for entry in index.entries for run_id in _runs_with_unnoted_failures(entry)]
    last_unnoted = max(evidence.deleted.intersection(unnoted), default=0)

    def is_overturned(record: JobRecord) -> bool:
        is_older = record.run_id < last_unnoted or any(_is_noted_after(record, index) for index in indexes)
        return record.is_result and record.state == "passed" and is_older

    return replace(
        evidence,
        records=tuple(record for record in evidence.records if not is_overturned(record)),
        overturned=tuple(filter(is_overturned, evidence.records)),
    )


def _is_noted_after(record: JobRecord, index: Index) -> bool:
    noted = index.failed_until
    return record.completed_at <= max(noted.get(record.fingerprint[:_DIGITS], 0), noted.get(_ANY, 0))


def _runs_with_unnoted_failures(entry: Entry) -> list[int]:
    """A run's failures are noted by its report, and the first release noted none."""
    is_old = entry.basis.version == FIRST_VERSION
    own = [entry.run_id] if entry.repeats and (is_old or not entry.reported) else []
    return [*own, *(entry.reuses if is_old else ())]


def lost_passes(items: Iterable[Item], evidence: Evidence) -> dict[Item, JobRecord]:
    """The jobs whose last pass is overturned and that have no result since, each with that pass."""
    overturned, standing = latest_results(evidence.overturned), latest_results(evidence.records)
    lost = {item: overturned[item.fingerprint] for item in items if item.fingerprint in overturned}
    return {
        item: record
        for item, record in lost.items()
        if item.fingerprint not in standing or standing[item.fingerprint].completed_at < record.completed_at
    }


def noting_failures(entry: Entry, items: Sequence[Item], evidence: Evidence, index: Index) -> Entry:
    """The entry as the next status of the index should hold it.

    An overturned pass is noted too, unless the index shows it already: what overturned it may be on another commit.
    """
    latest = latest_results(evidence.records)
    results = [latest[item.fingerprint] for item in items if item.fingerprint in latest]
    failures = [record for record in results if record.state == "failed"]
    failures += [record for record in lost_passes(items, evidence).values() if not _is_noted_after(record, index)]
    noted = sorted({record.fingerprint[:_DIGITS] for record in failures})
    return replace(entry, failed=tuple(noted) if len(noted) <= _MAX_NOTED else (_ANY,))
