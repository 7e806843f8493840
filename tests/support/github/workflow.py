"""A run of either of the bot's workflows: its event, its variables, and the jobs that hold a write token."""

from tests.support.github import bot
from tests.support.github.api import shapes


class WorkflowRun:
    def __init__(self, github, run, payload, *, comment=None, ref=None, workflow_sha=None):
        self.github, self.repo, self.run, self.comment = github, github.repo, run, comment
        self._payload = {
            **payload,
            "repository": shapes.repository(self.repo),
            "sender": shapes.user(self.repo, run.actor),
        }
        #: Every `ci-bot event` call so far that had a token, oldest first.
        self.steps = []
        self._ref, self._sha = ref or f"refs/heads/{run.branch}", workflow_sha or run.sha

    @property
    def url(self):
        return f"{self.repo.html_url}/actions/runs/{self.run.id}"

    @property
    def ended(self):
        return self.run.ended

    @property
    def requests(self):
        return [request for step in self.steps for request in step.requests]

    @property
    def payload(self):
        """It stays as it was sent, but the times of its comment age with everything else."""
        if self.comment is None:
            return self._payload
        times = dict.fromkeys(("created_at", "updated_at"), self.repo.clock.stamp(self.comment.created))
        return {**self._payload, "comment": {**self._payload["comment"], **times}}

    def environment(self):
        """What every job gets. None of it is secret."""
        repo, run = self.repo, self.run
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": run.actor,
            "GITHUB_API_URL": repo.api_url,
            "GITHUB_EVENT_NAME": run.event,
            "GITHUB_GRAPHQL_URL": f"{repo.api_url}/graphql",
            "GITHUB_REF": self._ref,
            "GITHUB_REPOSITORY": repo.name,
            "GITHUB_RUN_ATTEMPT": str(len(run.attempts)),
            "GITHUB_RUN_ID": str(run.id),
            "GITHUB_SERVER_URL": repo.server_url,
            "GITHUB_SHA": self._sha,
            "GITHUB_WORKFLOW_REF": f"{repo.name}/.github/workflows/{run.workflow}@{self._ref}",
        }

    def _run_bot(self, record, **variables):
        """Runs the job `plan`, `report` or `reconcile`, whose record waits in the queue."""
        github = self.github
        record.started, record.runner_name = self.repo.clock.tick(), "GitHub Actions 1"
        environment = {
            **self.environment(),
            "GITHUB_TOKEN": self.repo.add_token(github.login, bot.permissions(self.run.workflow, record.name)),
            "CI_BOT_LOGIN": github.login,
            "CI_BOT_PATIENCE": "0",
            "CI_BOT_TRACEBACK": "1",
            **({"CI_BOT_HTTP_TIMEOUT": "1"} if github.faults.will_time_out else {}),
            **variables,
            **github.variables,
        }
        step = bot.run_step(github.server, record.name, environment, self.payload)
        self.steps.append(step)
        if record.completed is None:
            record.completed, record.conclusion = self.repo.clock.tick(), "failure" if step.status else "success"
        github.server.check()
        return step

    def run_alone(self, job):
        """For a workflow of one job."""
        step = self._run_bot(self.repo.add_job(self.run, job))
        self.run.end(self.repo.clock.now())
        return step
