"""A pull request, and what people do on it."""

from typing import NamedTuple

from tests.support.github.api import shapes
from tests.support.github.repository import IssueEvent


class Gate(NamedTuple):
    state: str
    description: str


class Pull:
    """Each event gives its pipeline, whose plan has run unless `queued`."""

    def __init__(self, github, issue):
        self.github, self.repo, self.issue, self.number = github, github.repo, issue, issue.number
        #: The pipeline of the event `opened`.
        self.opened = None

    @property
    def sha(self):
        return self.issue.head.sha

    @property
    def is_fork(self):
        return self.issue.head.repository != self.repo.name

    @property
    def gate(self):
        return self.github.gate(self.sha)

    def status(self, context):
        return self.github.gate(self.sha, context)

    @property
    def statuses(self):
        """Of the head, oldest first."""
        return self.repo.statuses_of(self.sha)

    @property
    def replies(self):
        """The bot's comments, oldest first."""
        return [comment for comment in self.repo.comments_on(self.number) if comment.author == self.github.login]

    @property
    def reply(self):
        """The text of the bot's newest comment."""
        return self.replies[-1].body

    def comment(self, body, *, by="maintainer", queued=False):
        repo = self.repo
        repo.clock.tick()
        comment = repo.add_comment(self.number, by, body)
        payload = {
            "action": "created",
            "issue": shapes.issue(repo, self.issue),
            "comment": shapes.comment(repo, comment),
        }
        title = f"pull {self.number}, comment {comment.id}"
        return self.github.start("issue_comment", payload, title=title, by=by, queued=queued, comment=comment)

    def push(self, files=None, *, to=None, queued=False):
        """A new commit with these changes; or with `to`, a forced push of a commit that exists."""
        before = self.sha
        self.move_head(to or self.github.new_commit(before, files or {}))
        return self.event("synchronize", queued=queued, before=before, after=self.sha)

    def merge_base_branch(self, *, queued=False):
        """The button "Update branch"."""
        base = self.repo.branches[self.issue.head.base]
        return self.push(to=self.repo.objects.merge(self.sha, base, "Merge the base\n"), queued=queued)

    def retarget(self, base, *, by_github=False, queued=False):
        """Another base. GitHub's own change, after the branch below was merged, starts no workflow."""
        repo, head, before = self.repo, self.issue.head, self.issue.head.base
        head.base, head.base_sha = base, repo.branches[base]
        kind = "automatic_base_change_succeeded" if by_github else "base_ref_changed"
        repo.issue_events.append(IssueEvent(repo.new_id(), self.issue, kind, repo.clock.tick()))
        return None if by_github else self.event("edited", queued=queued, changes={"base": {"ref": {"from": before}}})

    def close(self, *, queued=False):
        self.issue.closed = self.repo.clock.tick()
        return self.event("closed", queued=queued)

    def reopen(self, *, queued=False):
        self.issue.closed = None
        self.repo.issue_events.append(IssueEvent(self.repo.new_id(), self.issue, "reopened", self.repo.clock.tick()))
        return self.event("reopened", queued=queued)

    def merge(self):
        """Gives the pipeline of the push to the base."""
        self.issue.head.merged = True
        self.close()
        return self.github.push(to=self._merged())

    def enqueue(self, *, queued=False):
        """Adds it to the merge queue. The gate is wanted on the pipeline's `run.sha`."""
        repo, base = self.repo, self.issue.head.base
        base_sha, sha = repo.branches[base], self._merged()
        branch = f"gh-readonly-queue/{base}/pr-{self.number}-{base_sha}"
        repo.move_branch(branch, sha, "github-merge-queue[bot]")
        group = {
            "head_sha": sha,
            "head_ref": f"refs/heads/{branch}",
            "base_sha": base_sha,
            "base_ref": f"refs/heads/{base}",
            "head_commit": {"id": sha, "tree_id": repo.objects.commit(sha).tree},
        }
        payload = {"action": "checks_requested", "merge_group": group}
        return self.github.start("merge_group", payload, sha=sha, branch=branch, queued=queued)

    def move_head(self, sha):
        """A push whose event is never delivered."""
        head = self.issue.head
        head.sha, head.base_sha = sha, self.repo.branches[head.base]
        if self.is_fork:
            self.repo.clock.tick()
        else:
            self.repo.move_branch(head.branch, sha, self.issue.author)

    def event(self, action, *, queued=False, **more):
        """The run is recorded on the head, but its GITHUB_SHA is GitHub's trial merge."""
        payload = {"action": action, "number": self.number, "pull_request": shapes.pull(self.repo, self.issue), **more}
        return self.github.start(
            "pull_request",
            payload,
            title=f"pull {self.number}",
            by=self.issue.author,
            sha=self.sha,
            branch=self.issue.head.branch,
            queued=queued,
            ref=f"refs/pull/{self.number}/merge",
            workflow_sha=self._merged(),
        )

    def _merged(self):
        return self.repo.objects.merge(self.repo.branches[self.issue.head.base], self.sha, f"Merge #{self.number}\n")
