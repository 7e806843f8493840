"""Implements `Forge` with GitHub's API. `ci_bot/forge.py` says what each method must do."""

import base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from urllib.parse import quote

from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.forge import Comment, NotFound, PullRequest
from ci_bot.forges.github import payloads
from ci_bot.forges.github.abilities import WorkflowAbilities
from ci_bot.forges.github.api import PAGE_SIZE, ApiError, GitHubApi, ignoring_status, parsed
from ci_bot.forges.github.outputs import check_size
from ci_bot.forges.github.results import MAX_ARTIFACT_BYTES, MERGED_ARTIFACT, log_tail, results_in
from ci_bot.forges.github.trees import read_tree
from ci_bot.model.job import Job, JobStart
from ci_bot.model.record import JobRecord, Time, outputs_artifact, result_artifact
from ci_bot.model.result import JobResult
from ci_bot.model.runner import Runner
from ci_bot.model.status import CommitStatus
from ci_bot.model.tree import Tree
from ci_bot.policy import PERMISSIONS, Permission

WORKFLOW_LOGIN = "github-actions[bot]"
#: A run that is still under way has one artifact for each job result. At most this many of those are downloaded.
MAX_SINGLE_RESULTS = 4
#: A run with more jobs has several pages of artifacts, so it is cheaper to ask for its merged results by name.
MANY_JOBS = 160
#: GitHub can time out on a long list of jobs in pages of 100. The list is then read in pages of this size.
SMALL_PAGE_SIZE = 30
_MINIMIZE = "mutation($id: ID!) { minimizeComment(input: {subjectId: $id, classifier: OUTDATED}) { clientMutationId } }"


class GitHubForge:
    """All of `Forge` except `runs_under_way`, which `GitHubHostedForge` adds with the other lists of runs."""

    this_machine: Runner | None = None

    def __init__(self, environ: Mapping[str, str], repository: str) -> None:
        self.api = GitHubApi.connect(environ, repository)
        self.repository = repository
        self.page = f"{(environ.get('GITHUB_SERVER_URL') or 'https://github.com').rstrip('/')}/{repository}"
        #: Only what this user wrote is the bot's own.
        self.login = environ.get("CI_BOT_LOGIN") or WORKFLOW_LOGIN
        self._abilities = WorkflowAbilities.read(environ)
        self.can_compare = self._abilities.can_compare
        self._content = cache(self._fetch_content)
        self._tree = cache(lambda commit: read_tree(self.api, commit))
        self._merged = cache(lambda run_id: self._fetch_artifacts(run_id, name=MERGED_ARTIFACT))
        self._listed_artifacts: dict[int, dict[str, payloads.ArtifactPayload]] = {}
        #: The runs that have few jobs, and those in which a re-run may have left results newer than the merged ones.
        self._runs_to_list: set[int] = set()
        self._results = cache(self._fetch_results)

    def file(self, commit: str, path: str) -> bytes | None:
        return self._content(commit, path)

    def _fetch_content(self, commit: str, path: str) -> bytes | None:
        with ignoring_status(404):
            data = self.api.get_json(f"/contents/{quote(path)}", ref=commit)
            found = parsed(payloads.ContentPayload, data) if isinstance(data, dict) else None
            if found is None or found.type != "file" or found.encoding != "base64":
                raise InputError(f"{path}:1: this is not a file, or it is larger than 1 MB. Make it a small YAML file.")
            return base64.b64decode(found.content)
        return None

    def tree(self, commit: str) -> Tree:
        try:
            return self._tree(commit)
        except ApiError as error:
            if error.status == 404:
                raise NotFound(str(error)) from None
            raise

    def branch_head(self, branch: str) -> str:
        return self.api.get(payloads.ReferencePayload, f"/git/ref/heads/{quote(branch)}").object.sha

    def pull(self, number: int) -> PullRequest:
        with ignoring_status(404, 410):
            return self.api.get(payloads.PullRequestPayload, f"/pulls/{number}").seen_from(self.repository)
        raise NotFound(f"GitHub knows no pull request {number}. Check that the token may read pull requests.")

    def merge_base(self, pull: PullRequest) -> str:
        # The base is named by its branch, because the commit in the pull request's own record can be out of date.
        path = f"/compare/{quote(pull.base_branch)}...{pull.head}"
        # Only the first page has the changed files, and working those out can time out for a large change.
        comparison = self.api.either(
            lambda api: api.get(payloads.ComparisonPayload, path, per_page=1),
            lambda api: api.get(payloads.ComparisonPayload, path, per_page=1, page=2),
        )
        return comparison.merge_base_commit.sha

    def circumstances(self, job: Job) -> str:
        """There are none here: the policy's entry for a runner describes the machine, and is in the fingerprint."""
        return ""

    def permission(self, user: str) -> Permission | None:
        with ignoring_status(404):
            found = self.api.get(payloads.PermissionPayload, f"/collaborators/{quote(user, safe='')}/permission")
            # Neither field is enough alone. `permission` shows maintain as write, and `role_name` may be a custom role.
            names = (found.role_name, found.permission)
            return next((known for name in names for known in PERMISSIONS if known == name), None)
        return None

    def may_have_moved(self, pull: PullRequest, since: Time) -> bool:
        pushes = self.api.pages(payloads.ActivityPayload, "/activity", ref=f"refs/heads/{pull.branch}")
        last = next(pushes, None)
        # Times are whole seconds, so a push in the same second counts. If the list of pushes is empty, or does not end
        # at the head, it is behind or has expired, and shows nothing.
        return last is None or last.timestamp >= since or last.after != pull.head

    def statuses(self, commit: str) -> list[CommitStatus]:
        listed: dict[int, payloads.StatusPayload] = {}
        # The live comment can name a commit that GitHub no longer has.
        with ignoring_status(404, 422):
            listed = {
                status.id: status for status in self.api.pages(payloads.StatusPayload, f"/commits/{commit}/statuses")
            }
        own = [status for status in listed.values() if self._is_own(status.creator)]
        return [
            CommitStatus(each.context, each.state, each.description, each.target_url, each.id, each.created_at)
            for each in own
        ]

    def set_status(self, commit: str, status: CommitStatus, *, after: int) -> None:
        body = {
            "context": status.context,
            "state": status.state,
            "description": status.description,
            "target_url": status.url,
        }

        def has_landed() -> bool:
            return any(
                each.id > after and replace(each, id=0, created_at=0) == status for each in self.statuses(commit)
            )

        written = self.api.write("POST", f"/statuses/{commit}", body, has_landed=has_landed)
        creator = parsed(payloads.StatusPayload, written).creator if written else None
        if creator and not self._is_own(creator):
            raise EnvironmentFault(
                f"the token writes as {creator.login}, and the bot trusts only the statuses of {self.login}. "
                f"Set CI_BOT_LOGIN to {creator.login}."
            )

    def _is_own(self, user: payloads.UserPayload | None) -> bool:
        return user is not None and user.login.casefold() == self.login.casefold()

    def run_url(self, run_id: int) -> str:
        return f"{self.page}/actions/runs/{run_id}"

    def check_can_start(self, starts: Sequence[JobStart]) -> None:
        self._abilities.check(starts)
        check_size(starts)

    def jobs(self, run_id: int) -> list[JobRecord]:
        def read(api: GitHubApi, per_page: int) -> list[JobRecord]:
            jobs = api.pages(
                payloads.JobPayload, f"/actions/runs/{run_id}/jobs", "jobs", filter="all", per_page=per_page
            )
            return [job.as_record(run_id) for job in jobs]

        with ignoring_status(404, 410):
            records = self.api.either(partial(read, per_page=PAGE_SIZE), partial(read, per_page=SMALL_PAGE_SIZE))
            if len(records) <= MANY_JOBS or any(record.attempt > 1 for record in records):
                self._runs_to_list.add(run_id)
            return records
        return []

    def attempts(self, run_ids: Collection[int]) -> dict[int, int]:
        # For many runs, a page or two of the list of all runs is cheaper than a request for each. It is newest first.
        listed = islice(
            self.api.pages(payloads.RunPayload, "/actions/runs", "workflow_runs"), len(run_ids) // 3 * PAGE_SIZE
        )
        attempts = {}
        for run in listed:
            if run.id in run_ids:
                attempts[run.id] = run.run_attempt
            if run.id <= min(run_ids):
                break
        for run_id in sorted(set(run_ids) - attempts.keys()):
            with ignoring_status(404, 410):
                attempts[run_id] = self.api.get(payloads.RunPayload, f"/actions/runs/{run_id}").run_attempt
        return attempts

    def ended_at(self, run_id: int) -> Time | None:
        with ignoring_status(404, 410):
            run = self.api.get(payloads.RunPayload, f"/actions/runs/{run_id}")
            return run.updated_at if run.status == "completed" else None
        return 0

    def cancel(self, run_id: int) -> bool:
        with ignoring_status(404, 409):
            self.api.write("POST", f"/actions/runs/{run_id}/cancel")
            return True
        return False

    def artifacts(self, run_id: int) -> dict[str, str]:
        return {name: f"{self.run_url(run_id)}/artifacts/{found.id}" for name, found in self._artifacts(run_id).items()}

    def has_outputs(self, run_id: int, fingerprint: str) -> bool:
        return outputs_artifact(fingerprint) in self._artifacts(run_id)

    def _artifacts(self, run_id: int) -> dict[str, payloads.ArtifactPayload]:
        if run_id not in self._listed_artifacts:
            self._listed_artifacts[run_id] = self._fetch_artifacts(run_id)
        return self._listed_artifacts[run_id]

    def _fetch_artifacts(self, run_id: int, **query: str) -> dict[str, payloads.ArtifactPayload]:
        with ignoring_status(404, 410):
            # After a re-run a name is there twice, and the newest counts.
            listed = self.api.pages(payloads.ArtifactPayload, f"/actions/runs/{run_id}/artifacts", "artifacts", **query)
            newest = {artifact.name: artifact for artifact in sorted(listed, key=lambda artifact: artifact.age_rank)}
            return {name: artifact for name, artifact in newest.items() if not artifact.expired}
        return {}

    def results(self, run_id: int, fingerprints: Sequence[str]) -> list[JobResult]:
        needs_list = run_id in self._listed_artifacts or run_id in self._runs_to_list
        artifacts = ({} if needs_list else self._merged(run_id)) or self._artifacts(run_id)
        merged = [artifacts[MERGED_ARTIFACT]] if MERGED_ARTIFACT in artifacts else []
        singles = [found for fingerprint in fingerprints if (found := artifacts.get(result_artifact(fingerprint)))]
        unmerged = [single for single in singles if not merged or single.age_rank > merged[0].age_rank]
        results = []
        for artifact in [*merged, *unmerged[:MAX_SINGLE_RESULTS]]:
            with suppress(ApiError):
                results += self._results(artifact.id)
        return results

    def _fetch_results(self, artifact_id: int) -> list[JobResult]:
        return results_in(self.api.download(f"/actions/artifacts/{artifact_id}/zip", MAX_ARTIFACT_BYTES))

    def log_tail(self, record: JobRecord) -> str:
        return log_tail(self.api.download(f"/actions/jobs/{record.id}/logs", MAX_ARTIFACT_BYTES))

    def comments(self, pull: int) -> list[Comment]:
        return [
            comment.seen_by(self.login)
            for comment in self.api.pages(payloads.CommentPayload, f"/issues/{pull}/comments")
        ]

    def acknowledge(self, comment: Comment) -> None:
        self.api.write("POST", f"/issues/comments/{comment.id}/reactions", {"content": "eyes"})

    def post(self, pull: int, body: str) -> None:
        def has_landed() -> bool:
            return any(comment.is_own and comment.body.strip() == body.strip() for comment in self.comments(pull))

        self.api.write("POST", f"/issues/{pull}/comments", {"body": body}, has_landed=has_landed)

    def edit(self, comment: Comment, body: str) -> bool:
        with ignoring_status(404):
            self.api.write("PATCH", f"/issues/comments/{comment.id}", {"body": body})
            return True
        return False

    def minimize(self, comment: Comment) -> None:
        # Folding a comment only keeps the page tidy, so a failure is ignored.
        with suppress(ApiError):
            self.api.graphql(_MINIMIZE, id=comment.node_id)

    def pauses(self, *, patient: bool) -> Iterator[None]:
        return self.api.pauses(patient=patient)
