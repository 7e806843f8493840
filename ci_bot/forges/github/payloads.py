"""The parts of GitHub's replies and events that the bot reads."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ci_bot import forge
from ci_bot.model.record import JobRecord, RecordState
from ci_bot.model.status import StatusState

#: Seconds since the epoch. It is zero for something that has not happened yet.
Time = Annotated[float, BeforeValidator(lambda text: datetime.fromisoformat(text).timestamp() if text else 0)]
Text = Annotated[str, BeforeValidator(lambda text: text or "")]

_RESULTS: dict[str | None, RecordState] = {"success": "passed", "failure": "failed", "timed_out": "failed"}


class GitHubPayload(BaseModel):
    model_config = ConfigDict(defer_build=True)


class UserPayload(GitHubPayload):
    login: str


class RepositoryPayload(GitHubPayload):
    full_name: str = ""
    default_branch: str = ""


class BranchPayload(GitHubPayload):
    ref: str
    sha: str
    #: It is None once a fork has been deleted.
    repo: RepositoryPayload | None = None


class PullRequestPayload(GitHubPayload):
    number: int
    state: str = "open"
    head: BranchPayload
    base: BranchPayload

    def seen_from(self, repository: str) -> forge.PullRequest:
        is_fork = self.head.repo is None or self.head.repo.full_name.casefold() != repository.casefold()
        return forge.PullRequest(
            self.number, self.head.sha, self.head.ref, self.base.ref, is_fork, self.state == "open"
        )


class CommentPayload(GitHubPayload):
    id: int
    node_id: str = ""
    body: Text = ""
    user: UserPayload | None
    created_at: Time

    def seen_by(self, login: str) -> forge.Comment:
        author = self.user.login if self.user else ""
        return forge.Comment(
            self.id, author, self.body, self.created_at, author.casefold() == login.casefold(), self.node_id
        )


class IssuePayload(GitHubPayload):
    number: int
    body: Text = ""
    user: UserPayload | None = None
    pull_request: object = None


class IssueEventPayload(GitHubPayload):
    event: str
    created_at: Time
    issue: IssuePayload | None = None


class StatusPayload(GitHubPayload):
    id: int
    context: str
    state: StatusState
    description: Text = ""
    target_url: Text = ""
    creator: UserPayload | None = None
    created_at: Time = 0


class PermissionPayload(GitHubPayload):
    permission: str
    role_name: str = ""


class ActivityPayload(GitHubPayload):
    after: str
    timestamp: Time


class ContentPayload(GitHubPayload):
    encoding: str = ""
    content: str = ""
    type: str


class GitObjectPayload(GitHubPayload):
    sha: str


class ReferencePayload(GitHubPayload):
    object: GitObjectPayload


class CommitDetailsPayload(GitHubPayload):
    message: str


class CommitPayload(GitHubPayload):
    sha: str
    commit: CommitDetailsPayload | None = None


class ComparisonPayload(GitHubPayload):
    merge_base_commit: CommitPayload
    total_commits: int = 0
    commits: list[CommitPayload] = []


class StepPayload(GitHubPayload):
    status: str
    conclusion: str | None = None


class JobPayload(GitHubPayload):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    run_attempt: int = 1
    created_at: Time = 0
    started_at: Time = 0
    completed_at: Time = 0
    html_url: Text = ""
    runner_name: Text = ""
    steps: list[StepPayload] = []

    def as_record(self, run_id: int) -> JobRecord:
        unfinished: RecordState = "running" if self.status == "in_progress" else "waiting"
        state = _RESULTS.get(self.conclusion, "cancelled") if self.status == "completed" else unfinished
        # GitHub gives a job a start time while it still waits, and keeps it if the job is cancelled in the queue.
        had_runner = bool(self.runner_name) or state in ("running", "passed", "failed")
        ends = {step.conclusion for step in self.steps}
        return JobRecord(
            run_id=run_id,
            id=self.id,
            name=self.name,
            state=state,
            attempt=self.run_attempt,
            created_at=self.created_at,
            started_at=self.started_at if had_runner else 0,
            completed_at=self.completed_at,
            url=self.html_url,
            runner_name=self.runner_name,
            runner_lost=state == "failed" and None in ends and "failure" not in ends,
        )


class RunPayload(GitHubPayload):
    id: int
    status: Text = ""
    conclusion: Text = ""
    event: str = ""
    display_title: str = ""
    head_sha: str = ""
    head_branch: Text = ""
    workflow_id: int = 0
    run_attempt: int = 1
    created_at: Time = 0
    updated_at: Time = 0


class ArtifactPayload(GitHubPayload):
    id: int
    name: str
    expired: bool = False
    created_at: Time = 0

    @property
    def age_rank(self) -> tuple[float, int]:
        """It is higher for a newer artifact. The id alone would not do, as it can fall from one attempt to the next."""
        return self.created_at, self.id
