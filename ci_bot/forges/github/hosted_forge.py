"""Implements `HostedForge` with GitHub's API: the lists of runs that `reconcile` walks, and the tracking issue."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, takewhile

from ci_bot.forge import PullRequest, TrackingIssue, WorkflowRun
from ci_bot.forges.github import payloads
from ci_bot.forges.github.api import PAGE_SIZE, ApiError, ignoring_status
from ci_bot.forges.github.forge import GitHubForge
from ci_bot.model.record import Time

# These are the titles that `run-name` gives to the runs of the bot's workflows.
_TITLE = re.compile(
    r"ci-bot: (?:pull (?P<pull>\d+)(?:, comment (?P<comment>\d+))?|push|schedule|merge_group|workflow_dispatch)"
)
_RECONCILE_TITLE = "ci-bot: reconcile"
_SCHEDULE_TITLE = "ci-bot: schedule"
#: Runs are listed by these states. Most runs are of comments without a command, and end `skipped` or `success`.
_UNDER_WAY = ("queued", "in_progress")
_UNSUCCESSFUL = ("failure", "cancelled", "timed_out")
MAX_EARLIER_HEADS = 20
MAX_RECENT_RUNS = 1000
MAX_ISSUE_EVENTS = 1000
#: GitHub changes the base by itself when the branch below a stacked pull request is merged, and starts no workflow.
#: A pull request may also have got another base just before it was closed.
_RETARGETED = ("base_ref_changed", "automatic_base_change_succeeded", "reopened")


class GitHubHostedForge(GitHubForge):
    """The forge that `ci-bot event` uses."""

    def __init__(self, environ: Mapping[str, str], repository: str) -> None:
        super().__init__(environ, repository)
        self._listed_runs: set[int] = set()

    def last_reconcile(self) -> Time | None:
        run = self._last_success("/actions/runs", _RECONCILE_TITLE)
        return run.created_at if run else None

    def last_passed_schedule(self, run_id: int) -> WorkflowRun | None:
        run = self._last_success(self._runs_of_the_same_workflow(run_id), _SCHEDULE_TITLE)
        return _as_run(run) if run else None

    def earlier_schedules(self, run_id: int) -> list[WorkflowRun]:
        path = self._runs_of_the_same_workflow(run_id)
        runs = islice(self.api.pages(payloads.RunPayload, path, "workflow_runs", event="schedule"), PAGE_SIZE)
        earlier = (run for run in runs if run.id < run_id and run.display_title == _SCHEDULE_TITLE)
        return list(filter(None, map(_as_run, earlier)))

    def _runs_of_the_same_workflow(self, run_id: int) -> str:
        workflow = self.api.get(payloads.RunPayload, f"/actions/runs/{run_id}").workflow_id
        return f"/actions/workflows/{workflow}/runs"

    def _last_success(self, path: str, title: str) -> payloads.RunPayload | None:
        runs = self.api.pages(payloads.RunPayload, path, "workflow_runs", event="schedule", status="success")
        return next(
            (run for run in islice(runs, PAGE_SIZE) if (run.display_title, run.conclusion) == (title, "success")), None
        )

    def runs_under_way(self) -> list[WorkflowRun]:
        return self._titled_runs(_UNDER_WAY)

    def unsuccessful_runs(self, created_since: Time) -> list[WorkflowRun]:
        return self._titled_runs(
            _UNSUCCESSFUL, created=f">={datetime.fromtimestamp(created_since, UTC):%Y-%m-%dT%H:%M:%SZ}"
        )

    def _titled_runs(self, statuses: Sequence[str], **filters: str) -> list[WorkflowRun]:
        runs = {}
        for status in statuses:
            for run in self.api.pages(payloads.RunPayload, "/actions/runs", "workflow_runs", status=status, **filters):
                self._listed_runs.add(run.id)
                if (own := _as_run(run)) and not own.has_succeeded:
                    runs[run.id] = own
        return list(runs.values())

    def has_listed(self, run_id: int) -> bool:
        return run_id in self._listed_runs

    def recent_runs(self, created_since: Time) -> list[WorkflowRun]:
        # No filter is given, because with one GitHub answers from a search index, which can be behind.
        runs = islice(self.api.pages(payloads.RunPayload, "/actions/runs", "workflow_runs"), MAX_RECENT_RUNS)
        return list(filter(None, map(_as_run, takewhile(lambda run: run.created_at >= created_since, runs))))

    def retargeted_pulls(self, since: Time) -> list[int]:
        events = islice(self.api.pages(payloads.IssueEventPayload, "/issues/events"), MAX_ISSUE_EVENTS)
        with ignoring_status(404, 410):
            recent = takewhile(lambda event: event.created_at >= since, events)
            return sorted({event.issue.number for event in recent if event.issue and event.event in _RETARGETED})
        return []

    def has_branch(self, name: str) -> bool:
        with ignoring_status(404):
            return bool(self.branch_head(name))
        return False

    def earlier_heads(self, pull: PullRequest) -> list[str]:
        runs = self.api.pages(
            payloads.RunPayload, "/actions/runs", "workflow_runs", event="pull_request", branch=pull.branch
        )
        return list(dict.fromkeys(run.head_sha for run in islice(runs, PAGE_SIZE)))[:MAX_EARLIER_HEADS]

    def commits_between(self, base: str, head: str) -> tuple[list[tuple[str, str]], int | None]:
        # A force-push takes the base away, and many changes make GitHub time out. The issue is wanted all the same.
        with suppress(ApiError):
            comparison = self.api.get(payloads.ComparisonPayload, f"/compare/{base}...{head}", per_page=PAGE_SIZE)
            subjects = [
                (each.sha, each.commit.message.partition("\n")[0]) for each in comparison.commits if each.commit
            ]
            return subjects, comparison.total_commits
        return [], None

    def own_open_issues(self) -> list[TrackingIssue]:
        issues = self.api.pages(payloads.IssuePayload, "/issues", state="open", creator=self.login)
        return [
            TrackingIssue(issue.number, issue.body)
            for issue in issues
            if self._is_own(issue.user) and not issue.pull_request
        ]

    def open_issue(self, title: str, body: str) -> None:
        def has_landed() -> bool:
            return any(issue.body.strip() == body.strip() for issue in self.own_open_issues())

        self.api.write("POST", "/issues", {"title": title, "body": body}, has_landed=has_landed)

    def update_issue(self, issue: TrackingIssue, body: str, *, close: bool = False) -> None:
        closing = {"state": "closed", "state_reason": "completed"} if close else {}
        self.api.write("PATCH", f"/issues/{issue.number}", {"body": body, **closing})


def _as_run(run: payloads.RunPayload) -> WorkflowRun | None:
    """Returns None for a run of another workflow, and for a run whose jobs were all skipped."""
    # Anyone can give a run such a title through a commit's message. No status history has that run, so it is ignored.
    title = _TITLE.fullmatch(run.display_title)
    if title is None or run.conclusion == "skipped":
        return None
    return WorkflowRun(
        id=run.id,
        attempt=run.run_attempt,
        event=run.event,
        commit=run.head_sha,
        branch=run.head_branch,
        has_ended=run.status == "completed",
        updated_at=run.updated_at,
        has_succeeded=run.conclusion == "success",
        pull=int(title["pull"] or 0) or None,
        comment_id=int(title["comment"] or 0) or None,
    )
