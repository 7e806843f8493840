"""What the bot needs from a forge, which is the place where the code lives: GitHub, or this machine in its place.

Everything that the handlers read or write passes through one of the two protocols here. `forges/` implements them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ci_bot.errors import EnvironmentFault
from ci_bot.model.job import Job, JobStart
from ci_bot.model.record import JobRecord, Time
from ci_bot.model.result import JobResult
from ci_bot.model.runner import Runner
from ci_bot.model.status import CommitStatus
from ci_bot.model.tree import Tree
from ci_bot.policy import Permission


class NotFound(EnvironmentFault):
    """The forge has no such thing, and asking again will not help."""


@dataclass(frozen=True)
class PullRequest:
    """A pull request, at the moment when it was read."""

    number: int
    #: The id of its latest commit.
    head: str
    branch: str = ""
    base_branch: str = ""
    is_fork: bool = False
    is_open: bool = True


@dataclass(frozen=True)
class Comment:
    """A comment on a pull request."""

    id: int
    author: str
    body: str
    created_at: Time = 0
    #: The bot wrote it.
    is_own: bool = False
    #: Its id in GitHub's GraphQL API, which alone can fold a comment.
    node_id: str = ""


@dataclass(frozen=True)
class WorkflowRun:
    """A run of one of the bot's workflows. The pull request and the comment are read from the run's title."""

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
class TrackingIssue:
    """An issue that the bot opened because a scheduled build failed."""

    number: int
    body: str


class Forge(Protocol):
    """All that a command on a pull request needs, on GitHub and under `ci-bot local` alike."""

    #: If this is set, that one machine takes every job, and the policy's runners are not used.
    this_machine: Runner | None
    #: It has the step between the two stages that can spare a test. The first release's workflow has none.
    can_compare: bool

    def file(self, commit: str, path: str) -> bytes | None: ...
    def tree(self, commit: str) -> Tree: ...
    def pull(self, number: int) -> PullRequest: ...
    def merge_base(self, pull: PullRequest) -> str | None: ...
    def permission(self, user: str) -> Permission | None: ...

    def circumstances(self, job: Job) -> str:
        """A hash of what else a job's result depends on here, such as the shell's variables, for its fingerprint."""

    def may_have_moved(self, pull: PullRequest, since: Time) -> bool:
        """Whether someone may have pushed since that time. It is False only if the forge can show that nobody did."""

    def statuses(self, commit: str) -> list[CommitStatus]:
        """Every status that the bot has written on the commit, of any context."""

    def set_status(self, commit: str, status: CommitStatus, *, after: int) -> None:
        """Writes the status exactly once. `after` is the id of the last status that the caller has seen."""

    def run_url(self, run_id: int) -> str: ...

    def check_can_start(self, starts: Sequence[JobStart]) -> None:
        """Raises if these jobs could not be started. It is asked before anything is cancelled or written."""

    def jobs(self, run_id: int) -> list[JobRecord]:
        """The records of every attempt of the run. A deleted run has none."""

    def ended_at(self, run_id: int) -> Time | None:
        """When the run ended. None means that it is under way, and zero that it is deleted or ended long ago."""

    def attempts(self, run_ids: Collection[int]) -> dict[int, int]:
        """The number of each run's latest attempt, whether that has ended or not. A deleted run is left out."""

    def runs_under_way(self) -> list[WorkflowRun]:
        """Every run of the bot that has not ended, including those that no status links to."""

    def cancel(self, run_id: int) -> bool:
        """Asks for the run to be cancelled. Returns False if it had ended already."""

    def artifacts(self, run_id: int) -> dict[str, str]:
        """The name and the link of each of the run's artifacts that has not expired."""

    def has_outputs(self, run_id: int, fingerprint: str) -> bool:
        """Whether what that job built can still be handed to a job that needs it."""

    def results(self, run_id: int, fingerprints: Sequence[str]) -> list[JobResult]:
        """The job results of a run. Not all may be fetched, so give the most wanted fingerprints first."""

    def log_tail(self, record: JobRecord) -> str:
        """The end of a job's log. It explains a job that failed before the bot started, and so left no result."""

    def comments(self, pull: int) -> list[Comment]: ...

    def acknowledge(self, comment: Comment) -> None:
        """Shows the comment's author that the bot has seen it."""

    def post(self, pull: int, body: str) -> None: ...

    def edit(self, comment: Comment, body: str) -> bool:
        """Replaces the comment's text. Returns False if the comment has been deleted."""

    def minimize(self, comment: Comment) -> None: ...

    def pauses(self, *, patient: bool) -> Iterator[None]:
        """Waits for a list that is behind, and yields after each wait so that the caller can read it again.

        The waits add up to a few seconds. If `patient`, they go on for all that is left of `CI_BOT_PATIENCE`.
        """


class HostedForge(Forge, Protocol):
    """What only a forge on a server has: runs that nobody is watching, schedules and issues."""

    def last_reconcile(self) -> Time | None:
        """When the last successful run of `reconcile` began."""

    def unsuccessful_runs(self, created_since: Time) -> list[WorkflowRun]:
        """The bot's runs that ended in any way but success."""

    def has_listed(self, run_id: int) -> bool:
        """Whether `runs_under_way` or `unsuccessful_runs` has come across this run, of whichever workflow."""

    def recent_runs(self, created_since: Time) -> list[WorkflowRun]:
        """All the bot's runs since then. This takes more requests than the two lists above, but is never stale."""

    def retargeted_pulls(self, since: Time) -> list[int]:
        """The pull requests that may have been given another base since that time."""

    def has_branch(self, name: str) -> bool: ...

    def earlier_heads(self, pull: PullRequest) -> list[str]:
        """The last commits that were pushed to the pull request, newest first."""

    def last_passed_schedule(self, run_id: int) -> WorkflowRun | None:
        """The last scheduled run that succeeded, of the workflow that this run belongs to."""

    def earlier_schedules(self, run_id: int) -> list[WorkflowRun]:
        """The last scheduled runs before this one, of the workflow that it belongs to, newest first."""

    def commits_between(self, base: str, head: str) -> tuple[list[tuple[str, str]], int | None]:
        """The id and the subject of the first commits, and how many there are in all, or None if GitHub cannot tell."""

    def own_open_issues(self) -> list[TrackingIssue]: ...
    def open_issue(self, title: str, body: str) -> None: ...
    def update_issue(self, issue: TrackingIssue, body: str, *, close: bool = False) -> None: ...
