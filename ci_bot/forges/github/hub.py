"""`Hub` over GitHub's API: the runs that `reconcile` walks, and the issue that follows a schedule."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice

from ci_bot.forges.github import payloads
from ci_bot.forges.github.api import PAGE_SIZE, ignoring
from ci_bot.forges.github.forge import GitHubForge
from ci_bot.handlers.forge import Issue, PullRequest, Run
from ci_bot.model.evidence import Time

# The `run-name` of the two workflows.
_TITLE = re.compile(
    r"ci-bot: (?:pull (?P<pull>\d+)(?:, comment (?P<comment>\d+))?|push|schedule|merge_group|workflow_dispatch)"
)
_RECONCILE_TITLE = "ci-bot: reconcile"
_SCHEDULE_TITLE = "ci-bot: schedule"
#: Asked for by name, as most runs are of comments that held no command, and ended `skipped` or `success`.
_UNDER_WAY = ("queued", "in_progress")
_UNSUCCESSFUL = ("failure", "cancelled", "timed_out")
MAX_EARLIER_HEADS = 20


class GitHubHub(GitHubForge):
    def last_reconcile(self) -> Time | None:
        run = self._last_success("/actions/runs", _RECONCILE_TITLE)
        return run.created_at if run else None

    def last_passed_schedule(self, run_id: int) -> str | None:
        workflow = self.api.get(payloads.Run, f"/actions/runs/{run_id}").workflow_id
        run = self._last_success(f"/actions/workflows/{workflow}/runs", _SCHEDULE_TITLE)
        return run.head_sha if run else None

    def _last_success(self, path: str, title: str) -> payloads.Run | None:
        runs = self.api.pages(payloads.Run, path, "workflow_runs", event="schedule", status="success")
        return next(
            (run for run in islice(runs, PAGE_SIZE) if (run.display_title, run.conclusion) == (title, "success")), None
        )

    def runs_under_way(self) -> list[Run]:
        return self._titled_runs(_UNDER_WAY)

    def unsuccessful_runs(self, created_since: Time) -> list[Run]:
        return self._titled_runs(
            _UNSUCCESSFUL, created=f">={datetime.fromtimestamp(created_since, UTC):%Y-%m-%dT%H:%M:%SZ}"
        )

    def _titled_runs(self, statuses: Sequence[str], **filters: str) -> list[Run]:
        runs = {}
        for status in statuses:
            for run in self.api.pages(payloads.Run, "/actions/runs", "workflow_runs", status=status, **filters):
                # Anyone can title a run so, through a commit's message; it is then in no index, and is left alone.
                if (title := _TITLE.fullmatch(run.display_title)) and run.conclusion not in ("success", "skipped"):
                    pull, comment = (int(title[part] or 0) or None for part in ("pull", "comment"))
                    has_ended = run.status == "completed"
                    runs[run.id] = Run(
                        run.id,
                        run.run_attempt,
                        run.event,
                        run.head_sha,
                        run.head_branch,
                        has_ended,
                        run.updated_at,
                        pull,
                        comment,
                    )
        return list(runs.values())

    def has_branch(self, name: str) -> bool:
        with ignoring(404):
            return bool(self.branch_head(name))
        return False

    def earlier_heads(self, pull: PullRequest) -> list[str]:
        runs = self.api.pages(payloads.Run, "/actions/runs", "workflow_runs", event="pull_request", branch=pull.branch)
        return list(dict.fromkeys(run.head_sha for run in islice(runs, PAGE_SIZE)))[:MAX_EARLIER_HEADS]

    def commits_between(self, base: str, head: str) -> tuple[list[tuple[str, str]], int]:
        with ignoring(404):
            comparison = self.api.get(payloads.Comparison, f"/compare/{base}...{head}", per_page=PAGE_SIZE)
            subjects = [
                (each.sha, each.commit.message.partition("\n")[0]) for each in comparison.commits if each.commit
            ]
            return subjects, comparison.total_commits
        return [], 0

    def own_open_issues(self) -> list[Issue]:
        issues = self.api.pages(payloads.Issue, "/issues", state="open", creator=self.login)
        return [
            Issue(issue.number, issue.body) for issue in issues if self._is_own(issue.user) and not issue.pull_request
        ]

    def open_issue(self, title: str, body: str) -> None:
        def has_landed() -> bool:
            return any(issue.body.strip() == body.strip() for issue in self.own_open_issues())

        self.api.write("POST", "/issues", {"title": title, "body": body}, has_landed=has_landed)

    def update_issue(self, issue: Issue, body: str, *, close: bool = False) -> None:
        closing = {"state": "closed", "state_reason": "completed"} if close else {}
        self.api.write("PATCH", f"/issues/{issue.number}", {"body": body, **closing})
