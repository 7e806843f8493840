"""All that the test GitHub holds: one repository, its people and its tokens."""

import itertools
from dataclasses import dataclass, field

from tests.support.github.clock import Clock
from tests.support.github.objects import Objects
from tests.support.github.runs import WORKFLOW, Artifact, Attempt, JobRecord, Run

DAY = 24 * 60 * 60
NO_COMMIT = "0" * 40


@dataclass
class Status:
    id: int
    sha: str
    context: str
    state: str
    description: str | None
    target_url: str | None
    creator: str
    created: int


@dataclass
class Comment:
    id: int
    issue: int
    author: str
    body: str
    created: int
    updated: int
    minimized: bool = False
    #: Each reaction's id, by its author and content.
    reacted: dict = field(default_factory=dict)

    @property
    def reactions(self):
        return [content for _, content in self.reacted]


@dataclass
class Head:
    """What makes an issue a pull request."""

    sha: str
    branch: str
    repository: str
    base: str
    #: As on GitHub, it is the base's tip at the last push, and does not follow the base.
    base_sha: str
    merged: bool = False


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str | None
    created: int
    closed: int | None = None
    labels: list = field(default_factory=list)
    head: Head | None = None

    @property
    def state(self):
        return "open" if self.closed is None else "closed"


@dataclass
class Push:
    id: int
    branch: str
    before: str
    after: str
    kind: str
    actor: str
    moment: int


@dataclass
class IssueEvent:
    id: int
    issue: Issue
    kind: str
    moment: int


@dataclass
class Token:
    login: str
    permissions: dict


class Repository:
    name = "acme/kernels"
    default_branch = "main"
    #: Only ever shown in links.
    server_url = "https://github.invalid"

    def __init__(self):
        self.api_url = self.storage_url = ""
        self.clock = Clock()
        self.objects = Objects()
        self.branches = {}
        self.pushes = []
        self.statuses = []
        self.issues = {}
        self.issue_events = []
        self.comments = {}
        self.runs = {}
        self.tokens = {}
        #: Anyone else is a stranger, who can read.
        self.roles = {"owner": "admin", "maintainer": "maintain", "writer": "write", "triager": "triage"}
        #: The role that each custom role builds on.
        self.custom_roles = {}
        #: The contexts that each branch requires, by branch protection and by rulesets.
        self.protection = {}
        self.rules = {}
        # GitHub's ids have outgrown 32 bits.
        self._ids = itertools.count(10_000_000_001)

    def new_id(self):
        return next(self._ids)

    @property
    def html_url(self):
        return f"{self.server_url}/{self.name}"

    @property
    def url(self):
        return f"{self.api_url}/repos/{self.name}"

    def resolve(self, ref):
        """The commit that a branch or a full SHA names."""
        sha = self.branches.get(ref.removeprefix("refs/").removeprefix("heads/"), ref)
        return sha if self.objects.kind(sha) == "commit" else None

    def move_branch(self, branch, sha, actor):
        before = self.branches.get(branch, NO_COMMIT)
        forward = before in self.objects.history(sha)
        kind = "branch_creation" if before == NO_COMMIT else "push" if forward else "force_push"
        self.branches[branch] = sha
        self.pushes.append(Push(self.new_id(), branch, before, sha, kind, actor, self.clock.tick()))

    def add_token(self, login, permissions):
        token = f"ghs_test{self.new_id()}"
        self.tokens[token] = Token(login, permissions)
        return token

    def add_status(self, sha, context, state, description, target_url, creator):
        status = Status(self.new_id(), sha, context, state, description, target_url, creator, self.clock.now())
        self.statuses.append(status)
        return status

    def statuses_of(self, sha, context=None):
        """Oldest first."""
        return [status for status in self.statuses if status.sha == sha and context in (None, status.context)]

    def add_issue(self, author, title, body=None, head=None):
        issue = Issue(len(self.issues) + 1, author, title, body, self.clock.now(), head=head)
        self.issues[issue.number] = issue
        return issue

    def add_comment(self, issue, author, body):
        comment = Comment(self.new_id(), issue, author, body, self.clock.now(), self.clock.now())
        self.comments[comment.id] = comment
        return comment

    def comments_on(self, issue):
        return [comment for comment in self.comments.values() if comment.issue == issue]

    def add_run(self, event, title, actor, sha, branch, workflow=WORKFLOW):
        run = Run(self.new_id(), event, title, actor, sha, branch, [Attempt(self.clock.now())], workflow)
        self.runs[run.id] = run
        return run

    def add_job(self, run, name, **fields):
        job = JobRecord(self.new_id(), name, len(run.attempts), self.clock.now(), **fields)
        run.jobs.append(job)
        return job

    def add_artifact(self, run, name, files, days=90):
        artifact = Artifact(self.new_id(), name, files, self.clock.now(), self.clock.now() + days * DAY)
        run.artifacts.append(artifact)
        return artifact
