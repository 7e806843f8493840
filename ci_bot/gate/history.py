"""The status history: what the bot has done to a commit.

The bot has no database. Each status that it writes links to a run, and the query of that link describes the command:

    https://github.com/OWNER/REPO/actions/runs/7?run=7&verb=run&pr=3&by=alice&jobs=2&policy=1f3a...&bot=0.2.0

Nobody can edit or delete a status, so a commit's list of statuses is a log that the bot can trust.
This is a stored format: add keys, and never change one.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, cast, get_args

from ci_bot.gate import links
from ci_bot.model.status import CommitStatus, PinnedVersions
from ci_bot.model.wire import also_read_from

#: `run` also stands for `reuse-pipeline` and for events. `retarget` notes that the pull request has another base, or
#: that a fork's commit, or a merge queue's, is now on a pull request of the repository's own.
Action = Literal["run", "skip", "waive", "kill", "retarget"]

MAX_REASON_CHARACTERS = 100
#: The most runs that `StatusHistory.last_builds` gives. Each costs a request whenever its commit is looked at.
MAX_BUILDS = 5


@dataclass(frozen=True)
class HistoryEntry:
    """One command, or one event, that the bot carried out on a commit."""

    run_id: int
    action: Action
    pinned: Annotated[PinnedVersions, also_read_from("basis")]
    pull: int | None = None
    comment_id: int | None = None
    author: str = ""
    #: The author holds the override role, and nobody pushed between the comment and the bot's reading of it.
    override: bool = False
    #: How many jobs the run started.
    started: int = 0
    #: At least one of those jobs had passed before, so a failure in this run would overturn a pass.
    repeats: bool = False
    #: The earlier runs whose job records the verdict still needs. See `StatusHistory.runs_to_read`.
    reuses: tuple[int, ...] = ()
    #: The id of the last status that the bot had seen when it worked out `reuses`.
    after: int = 0
    #: The job patterns of a waiver.
    waives: tuple[str, ...] = ()
    reason: str = ""
    #: The last attempt of the run whose end has been reported, by the run's own `report` job or by `reconcile`.
    reported: int = 0
    #: How many results GitHub listed for the run at that time. If it lists fewer later, that list is behind.
    results: int = 0
    #: The jobs that had failed, and not passed since, when this was written. `deleted_runs.py` says how and why.
    failed: tuple[str, ...] = ()
    #: How many of the started jobs are advisory. A verdict does not wait for them.
    advisory: int = 0
    #: How many of the others did not start after all, because their builds gave bytes that they had passed on.
    spared: int = 0
    #: The fingerprint and the bytes key of each test that takes its result from another commit. See `same_bytes.py`.
    same_bytes: tuple[tuple[str, str], ...] = ()

    def fields(self) -> dict[str, str]:
        """The keys and values of the link's query. Those that are empty or zero are left out."""
        fields = {
            "run": self.run_id,
            "verb": self.action,
            "pr": self.pull,
            "comment": self.comment_id,
            "by": self.author,
            "role": "override" if self.override else "",
            "jobs": self.started,
            "advisory": self.advisory,
            "spared": self.spared,
            "same": ".".join(map("-".join, self.same_bytes)),
            "repeats": int(self.repeats),
            "reuses": ".".join(map(str, self.reuses)),
            "after": self.after,
            "waives": ",".join(self.waives),
            "why": self.reason,
            "reported": self.reported,
            "results": self.results,
            "failed": ".".join(self.failed),
            "policy": self.pinned.policy_commit,
            "base": self.pinned.base,
            "bot": self.pinned.version,
            "fork": int(self.pinned.without_secrets),
            "reports": int(self.pinned.only_reports),
        }
        return {key: str(value) for key, value in fields.items() if value}


def entry_in(url: str, other_links: Iterable[str] = ()) -> HistoryEntry | None:
    """The entry that a status's link holds, if any. A long one is spread over `other_links` of the same history."""
    try:
        fields = links.fields_in(url, other_links)
        if fields["verb"] not in get_args(Action):
            return None
        return HistoryEntry(
            run_id=int(fields["run"]),
            action=cast(Action, fields["verb"]),
            pinned=PinnedVersions(
                fields["policy"], fields["bot"], fields.get("base"), "fork" in fields, "reports" in fields
            ),
            pull=int(fields.get("pr", 0)) or None,
            comment_id=int(fields.get("comment", 0)) or None,
            author=fields.get("by", ""),
            override=fields.get("role") == "override",
            started=int(fields.get("jobs", 0)),
            advisory=int(fields.get("advisory", 0)),
            spared=int(fields.get("spared", 0)),
            same_bytes=tuple(re.findall(r"(\w+)-([\w#]+)", fields.get("same", ""))),
            repeats="repeats" in fields,
            reuses=tuple(int(run) for run in fields.get("reuses", "").split(".") if run),
            after=int(fields.get("after", 0)),
            waives=tuple(filter(None, fields.get("waives", "").split(","))),
            reason=fields.get("why", ""),
            reported=int(fields.get("reported", 0)),
            results=int(fields.get("results", 0)),
            failed=tuple(filter(None, fields.get("failed", "").split("."))),
        )
    except (KeyError, ValueError):
        return None


@dataclass(frozen=True)
class StatusHistory:
    """The statuses of one context that the bot has written on one commit, oldest first, and the entries in them."""

    statuses: tuple[CommitStatus, ...] = ()
    #: An entry whose status is about to be written. It counts as the newest.
    writing: HistoryEntry | None = None
    #: Entries from the commit's other contexts that count here too. `StatusKeeper` chooses them.
    borrowed: tuple[HistoryEntry, ...] = ()

    @classmethod
    def of(cls, statuses: Sequence[CommitStatus], context: str) -> "StatusHistory":
        own = [status for status in statuses if status.context.casefold() == context.casefold()]
        return cls(tuple(sorted(own, key=lambda status: status.id)))

    @property
    def current(self) -> CommitStatus | None:
        return self.statuses[-1] if self.statuses else None

    @property
    def last_id(self) -> int:
        return self.statuses[-1].id if self.statuses else 0

    @cached_property
    def _writes(self) -> list[tuple[int, HistoryEntry]]:
        """The id and the entry of each status that has one."""
        urls = [status.url for status in self.statuses]
        written = [(status.id, entry) for status in self.statuses if (entry := entry_in(status.url, urls))]
        return written + ([(self.last_id + 1, self.writing)] if self.writing else [])

    @cached_property
    def entries(self) -> list[HistoryEntry]:
        """One entry for each run, in the order that the runs came. Where a run wrote several, this is its last."""
        return list({entry.run_id: entry for _, entry in self._writes}.values())

    @cached_property
    def failed_until(self) -> dict[str, float]:
        """For each job that an entry notes as failed, the time of the last status that notes it."""
        times = {status.id: status.created_at for status in self.statuses}
        return {job: times.get(status_id, math.inf) for status_id, entry in self._writes for job in entry.failed}

    def entry_of(self, run_id: int) -> HistoryEntry | None:
        return next((entry for entry in self.entries if entry.run_id == run_id), None)

    def last(self, *actions: Action) -> HistoryEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.action in actions), None)

    def is_only_on(self, pull: int | None) -> bool:
        """Whether the bot has met the commit on no other pull request. Two with one head share its gate."""
        return all(entry.pull in (None, pull) for entry in self.entries)

    @property
    def deciding(self) -> HistoryEntry | None:
        """The entry whose pinned versions say which jobs are required.

        That is the last `run`, so that a green status stays green when the policy or the bot is updated. But the merge
        base comes from the pull request's newest entry, because dropped jobs are found by comparing with it.
        """
        entry = self.last("run") or self.last(*get_args(Action))
        if entry is None:
            return None
        since = self.entries[self.entries.index(entry) :]
        bases = [later.pinned.base for later in since if later.action == "retarget" or later.pull == entry.pull]
        # Once the commit is also on one of the repository's own pull requests, a fork's passes are not enough.
        without_secrets = all(later.pinned.without_secrets for later in since)
        # Nor is a merge queue's benchmark, which only reported.
        only_reports = all(later.pinned.only_reports for later in since)
        base = next(filter(None, reversed(bases)), None)
        pinned = replace(entry.pinned, base=base, without_secrets=without_secrets, only_reports=only_reports)
        return replace(entry, pinned=pinned)

    @property
    def last_builds(self) -> list[HistoryEntry]:
        """The recent runs of pushes, schedules and dispatches, newest first.

        The list ends at the first run whose jobs all have a result. Older ones are needed for the following reason.
        A schedule or a dispatch reuses nothing, so its entry names no earlier run. But if it is cancelled before a job
        has a result, that job's result from the run before must still count.
        """
        builds = []
        for entry in reversed([entry for entry in self.entries if entry.started and not entry.pull][-MAX_BUILDS:]):
            builds.append(entry)
            if entry.reported == 1 and entry.results + entry.spared >= entry.started:
                break
        return builds

    @property
    def runs_to_read(self) -> list[int]:
        """The runs whose job records decide the verdict.

        The entry of the last `run` names, in `reuses`, every earlier run that still mattered when it was planned. So
        the number of runs to read does not grow with the commit's history. A run that it does not name counts again as
        soon as that run writes another status, as the report of a re-run does.
        """
        last = self.last("run")
        known_to_last = {entry.run_id for status_id, entry in self._writes if last and status_id <= last.after}
        runs = {entry.run_id for entry in self.borrowed if entry.started}
        for status_id, entry in self._writes:
            if last and status_id > last.after:
                runs.update([entry.run_id] if entry.started else [])
                runs.update(() if entry.run_id in known_to_last else entry.reuses)
        return sorted(runs)
