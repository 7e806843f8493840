"""What the handlers need from the place where the code lives: GitHub, or this machine."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ci_bot.errors import EnvironmentFault
from ci_bot.model.evidence import JobRecord, Time
from ci_bot.model.index import Status
from ci_bot.model.recipe import Recipe
from ci_bot.model.result import JobResult
from ci_bot.model.runner import Runner
from ci_bot.model.tree import Tree
from ci_bot.planner import Start
from ci_bot.policy import Permission


class Gone(EnvironmentFault):
    """There is no such thing, and asking again will not help."""


@dataclass(frozen=True)
class PullRequest:
    number: int
    head: str
    branch: str = ""
    base_branch: str = ""
    is_fork: bool = False
    is_open: bool = True


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str
    created_at: Time = 0
    is_own: bool = False
    node_id: str = ""


@dataclass(frozen=True)
class Run:
    """A run of the bot's workflows, as its title describes it."""

    id: int
    attempt: int
    event: str
    commit: str
    branch: str
    has_ended: bool
    updated_at: Time
    has_succeeded: bool = False
    pull: int | None = None
    comment_id: int | None = None


@dataclass(frozen=True)
class Issue:
    number: int
    body: str


class Forge(Protocol):
    #: Set where one machine takes every job, in place of the policy's runners.
    this_machine: Runner | None

    def file(self, commit: str, path: str) -> bytes | None: ...
    def tree(self, commit: str) -> Tree: ...
    def pull(self, number: int) -> PullRequest: ...
    def merge_base(self, pull: PullRequest) -> str | None: ...
    def permission(self, user: str) -> Permission | None: ...

    def circumstances(self, recipe: Recipe) -> str:
        """A digest of what else a job's result depends on here, for its fingerprint."""

    def may_have_moved(self, pull: PullRequest, since: Time) -> bool:
        """False only if the head is known to have been the head at that time."""

    def statuses(self, commit: str) -> list[Status]:
        """The bot's own, of every context."""

    def set_status(self, commit: str, status: Status, *, after: int) -> None:
        """Writes it once. `after` is the id of the last status that the caller saw."""

    def run_url(self, run_id: int) -> str: ...

    def admit(self, starts: Sequence[Start]) -> None:
        """Raises if these jobs could not be started, before anything is cancelled or written."""

    def jobs(self, run_id: int) -> list[JobRecord]:
        """Of every attempt; none for a run that is gone."""

    def ended_at(self, run_id: int) -> Time | None:
        """None while it is under way; zero if that is long ago, or the run is gone."""

    def attempts(self, run_ids: Collection[int]) -> dict[int, int]:
        """The number of each run's latest attempt, ended or not. A run that is gone is left out."""

    def runs_under_way(self) -> list[Run]:
        """Of any age and any pull request, whether or not a status leads to them."""

    def cancel(self, run_id: int) -> bool:
        """Whether there was still something to cancel."""

    def artifacts(self, run_id: int) -> dict[str, str]:
        """The name and the link of each that has not expired."""

    def has_outputs(self, run_id: int, fingerprint: str) -> bool:
        """Whether what that job built can still be handed to a job that needs it."""

    def results(self, run_id: int, fingerprints: Sequence[str]) -> list[JobResult]:
        """What the run's jobs said of themselves, as far as it can be had; the most wanted come first."""

    def log_tail(self, record: JobRecord) -> str:
        """For a job that failed outside the bot, and so left no result."""

    def comments(self, pull: int) -> list[Comment]: ...
    def acknowledge(self, comment: Comment) -> None: ...
    def post(self, pull: int, body: str) -> None: ...

    def edit(self, comment: Comment, body: str) -> bool:
        """False if the comment has been deleted."""

    def minimize(self, comment: Comment) -> None: ...

    def pauses(self, *, patient: bool) -> Iterator[None]:
        """Yields after each wait for a list to catch up: for some seconds, or for all of the process's patience."""


class Hub(Forge, Protocol):
    """What only a shared forge has: runs that nobody watches, and issues."""

    def last_reconcile(self) -> Time | None:
        """When the last `reconcile` that succeeded began."""

    def unsuccessful_runs(self, created_since: Time) -> list[Run]:
        """Those that ended in any way but success."""

    def has_listed(self, run_id: int) -> bool:
        """Whether the lists above have shown this run, of whichever workflow."""

    def recent_runs(self, created_since: Time) -> list[Run]:
        """However they ended, from a list that is longer than those above but does not go stale."""

    def retargeted_pulls(self, since: Time) -> list[int]:
        """The pull requests that may have another base than they had then."""

    def has_branch(self, name: str) -> bool: ...

    def earlier_heads(self, pull: PullRequest) -> list[str]:
        """The last commits that were pushed to it, newest first."""

    def last_passed_schedule(self, run_id: int) -> Run | None:
        """The last scheduled run of this run's workflow that succeeded."""

    def commits_between(self, base: str, head: str) -> tuple[list[tuple[str, str]], int | None]:
        """Ids and subjects of the first of them, and how many there are: None if GitHub cannot compare the two."""

    def own_open_issues(self) -> list[Issue]: ...
    def open_issue(self, title: str, body: str) -> None: ...
    def update_issue(self, issue: Issue, body: str, *, close: bool = False) -> None: ...
