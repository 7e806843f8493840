"""The parts of GitHub's replies and events that the bot reads."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ci_bot.handlers import forge
from ci_bot.model.evidence import JobRecord, RecordState
from ci_bot.model.index import State

#: Seconds since the epoch, and zero for a time that has not come.
Time = Annotated[float, BeforeValidator(lambda text: datetime.fromisoformat(text).timestamp() if text else 0)]
Text = Annotated[str, BeforeValidator(lambda text: text or "")]

_RESULTS: dict[str | None, RecordState] = {"success": "passed", "failure": "failed", "timed_out": "failed"}


class Payload(BaseModel):
    model_config = ConfigDict(defer_build=True)


class User(Payload):
    login: str


class Repository(Payload):
    full_name: str = ""
    default_branch: str = ""


class Branch(Payload):
    ref: str
    sha: str
    #: None once a fork is deleted.
    repo: Repository | None = None


class PullRequest(Payload):
    number: int
    state: str = "open"
    head: Branch
    base: Branch

    def seen_from(self, repository: str) -> forge.PullRequest:
        is_fork = self.head.repo is None or self.head.repo.full_name.casefold() != repository.casefold()
        return forge.PullRequest(
            self.number, self.head.sha, self.head.ref, self.base.ref, is_fork, self.state == "open"
        )


class Comment(Payload):
    id: int
    node_id: str = ""
    body: Text = ""
    user: User | None
    created_at: Time

    def seen_by(self, login: str) -> forge.Comment:
        author = self.user.login if self.user else ""
        return forge.Comment(
            self.id, author, self.body, self.created_at, author.casefold() == login.casefold(), self.node_id
        )


class Issue(Payload):
    number: int
    body: Text = ""
    user: User | None = None
    pull_request: object = None


class IssueEvent(Payload):
    event: str
    created_at: Time
    issue: Issue | None = None


class Status(Payload):
    id: int
    context: str
    state: State
    description: Text = ""
    target_url: Text = ""
    creator: User | None = None
    created_at: Time = 0


class Permission(Payload):
    permission: str
    role_name: str = ""


class Activity(Payload):
    after: str
    timestamp: Time


class Content(Payload):
    encoding: str = ""
    content: str = ""
    type: str


class GitObject(Payload):
    sha: str


class Reference(Payload):
    object: GitObject


class CommitDetails(Payload):
    message: str


class Commit(Payload):
    sha: str
    commit: CommitDetails | None = None


class Comparison(Payload):
    merge_base_commit: Commit
    total_commits: int = 0
    commits: list[Commit] = []


class Step(Payload):
    status: str
    conclusion: str | None = None


class Job(Payload):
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
    steps: list[Step] = []

    def as_record(self, run_id: int) -> JobRecord:
        unfinished: RecordState = "running" if self.status == "in_progress" else "waiting"
        state = _RESULTS.get(self.conclusion, "cancelled") if self.status == "completed" else unfinished
        # GitHub gives a job a start while it waits, and keeps that if it is cancelled there.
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


class Run(Payload):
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


class Artifact(Payload):
    id: int
    name: str
    expired: bool = False
    created_at: Time = 0

    @property
    def age_rank(self) -> tuple[float, int]:
        """Higher for a newer one. Ids alone do not grow from one attempt to the next."""
        return self.created_at, self.id
