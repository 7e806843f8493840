"""The index: what the bot did to a commit, kept in the links of its own statuses.

A link is a run's page, and its query is an `Entry`. This is a stored format: add keys, and never change one.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast, get_args
from urllib.parse import urlsplit

from ci_bot.model import links

State = Literal["pending", "success", "failure", "error"]
#: `run` stands for `reuse-pipeline` and for events too. `retarget` notes that the pull request has another base.
Action = Literal["run", "skip", "waive", "kill", "retarget"]

MAX_REASON_CHARACTERS = 100
#: Each costs a request whenever its commit is looked at.
MAX_BUILDS = 5


@dataclass(frozen=True)
class Status:
    context: str
    state: State
    description: str
    url: str
    #: GitHub's, which grows with each status. Zero for one that is not written yet.
    id: int = 0
    #: In seconds since the epoch.
    created_at: float = 0

    @property
    def linked_run(self) -> int | None:
        match = re.search(r"/runs/([0-9]+)$", urlsplit(self.url).path)
        return int(match[1]) if match else None


@dataclass(frozen=True)
class Basis:
    """What, beside the commit, decides the required jobs and their fingerprints."""

    policy_commit: str
    version: str
    base: str | None = None


@dataclass(frozen=True)
class Entry:
    """One command, or one event, that was carried out."""

    run_id: int
    action: Action
    basis: Basis
    pull: int | None = None
    comment_id: int | None = None
    author: str = ""
    #: The author holds the override role, and no push came between the comment and the bot.
    override: bool = False
    #: How many jobs the run started.
    started: int = 0
    #: One of them had passed before.
    repeats: bool = False
    #: The other runs that matter to this commit, as far as the status `after` knew: see `Index.runs_to_read`.
    reuses: tuple[int, ...] = ()
    after: int = 0
    #: The globs of a waiver.
    waives: tuple[str, ...] = ()
    reason: str = ""
    #: The last attempt of the run that has been reported, by its own report or by `reconcile`.
    reported: int = 0
    #: How many results its list of jobs held then. A list with fewer is behind.
    results: int = 0
    #: The jobs that had failed, and not passed since, when this was written. `model/deleted_runs.py` has the rules.
    failed: tuple[str, ...] = ()

    def fields(self) -> dict[str, str]:
        fields = {
            "run": self.run_id,
            "verb": self.action,
            "pr": self.pull,
            "comment": self.comment_id,
            "by": self.author,
            "role": "override" if self.override else "",
            "jobs": self.started,
            "repeats": int(self.repeats),
            "reuses": ".".join(map(str, self.reuses)),
            "after": self.after,
            "waives": ",".join(self.waives),
            "why": self.reason,
            "reported": self.reported,
            "results": self.results,
            "failed": ".".join(self.failed),
            "policy": self.basis.policy_commit,
            "base": self.basis.base,
            "bot": self.basis.version,
        }
        return {key: str(value) for key, value in fields.items() if value}


def entry_in(url: str, other_links: Iterable[str] = ()) -> Entry | None:
    """The entry that a link holds. A hint has none, nor has another workflow's status."""
    try:
        fields = links.fields_in(url, other_links)
        if fields["verb"] not in get_args(Action):
            return None
        return Entry(
            run_id=int(fields["run"]),
            action=cast(Action, fields["verb"]),
            basis=Basis(fields["policy"], fields["bot"], fields.get("base")),
            pull=int(fields.get("pr", 0)) or None,
            comment_id=int(fields.get("comment", 0)) or None,
            author=fields.get("by", ""),
            override=fields.get("role") == "override",
            started=int(fields.get("jobs", 0)),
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
class Index:
    """The bot's statuses of one context on one commit, oldest first."""

    statuses: tuple[Status, ...] = ()
    #: An entry whose status is about to be written.
    writing: Entry | None = None
    #: Entries of the commit's other statuses that bear on this one: see `settle._with_borrowed`.
    borrowed: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, statuses: Sequence[Status], context: str) -> "Index":
        own = [status for status in statuses if status.context.casefold() == context.casefold()]
        return cls(tuple(sorted(own, key=lambda status: status.id)))

    @property
    def current(self) -> Status | None:
        return self.statuses[-1] if self.statuses else None

    @property
    def last_id(self) -> int:
        return self.statuses[-1].id if self.statuses else 0

    @cached_property
    def _writes(self) -> list[tuple[int, Entry]]:
        urls = [status.url for status in self.statuses]
        written = [(status.id, entry) for status in self.statuses if (entry := entry_in(status.url, urls))]
        return written + ([(self.last_id + 1, self.writing)] if self.writing else [])

    @cached_property
    def entries(self) -> list[Entry]:
        """Each entry once, in the order that they came. A run's report writes its entry again."""
        return list({entry.run_id: entry for _, entry in self._writes}.values())

    @cached_property
    def failed_until(self) -> dict[str, float]:
        """For each item of any entry's `failed`, the time of the last status that has it."""
        times = {status.id: status.created_at for status in self.statuses}
        return {job: times.get(status_id, math.inf) for status_id, entry in self._writes for job in entry.failed}

    def entry_of(self, run_id: int) -> Entry | None:
        return next((entry for entry in self.entries if entry.run_id == run_id), None)

    def last(self, *actions: Action) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.action in actions), None)

    @property
    def deciding(self) -> Entry | None:
        """The entry whose basis holds: the last run's, so that a green outlives a new policy or a new bot.

        Its base is the last that is known of its pull request, as the base says which jobs the change drops.
        """
        entry = self.last("run") or self.last(*get_args(Action))
        if entry is None:
            return None
        since = self.entries[self.entries.index(entry) :]
        bases = [later.basis.base for later in since if later.action == "retarget" or later.pull == entry.pull]
        return replace(entry, basis=replace(entry.basis, base=next(filter(None, reversed(bases)), None)))

    @property
    def last_builds(self) -> list[Entry]:
        """The last runs that no pull request asked for, back to one in which every job had a result.

        A schedule or a dispatch names no earlier run. Until it has its own result for a job, the one before stands.
        """
        builds = []
        for entry in reversed([entry for entry in self.entries if entry.started and not entry.pull][-MAX_BUILDS:]):
            builds.append(entry)
            if entry.reported == 1 and entry.results >= entry.started:
                break
        return builds

    @property
    def runs_to_read(self) -> list[int]:
        """The runs whose job records decide the verdict.

        The last run's entry names every earlier run that still mattered when it was planned, so the number of runs
        does not grow with the commit's history. An earlier run comes back in by writing a status, as the report of
        a re-run does.
        """
        last = self.last("run")
        known_to_last = {entry.run_id for status_id, entry in self._writes if last and status_id <= last.after}
        runs = {entry.run_id for entry in self.borrowed if entry.started}
        for status_id, entry in self._writes:
            if last and status_id > last.after:
                runs.update([entry.run_id] if entry.started else [])
                runs.update(() if entry.run_id in known_to_last else entry.reuses)
        return sorted(runs)
