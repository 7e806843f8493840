"""What Actions records. Each record keeps its moments, so a list that lags is the same state read at an earlier one."""

from dataclasses import dataclass, field

WORKFLOW, NIGHTLY_WORKFLOW, RECONCILE_WORKFLOW = "ci-bot.yml", "ci-bot-nightly.yml", "ci-bot-reconcile.yml"


def reached(moment, now):
    return moment is not None and moment <= now


@dataclass
class JobRecord:
    id: int
    name: str
    attempt: int
    created: int
    labels: tuple = ("ubuntu-latest",)
    runner_name: str | None = None
    started: int | None = None
    completed: int | None = None
    conclusion: str | None = None
    #: The runner went away, so its step never concluded.
    lost: bool = False
    #: Without the timestamps, which the server adds.
    log: str | None = None

    def status(self, now):
        return (
            "completed" if reached(self.completed, now) else "in_progress" if reached(self.started, now) else "queued"
        )


@dataclass
class Attempt:
    started: int
    completed: int | None = None
    conclusion: str | None = None
    cancelled: bool = False


@dataclass
class Artifact:
    id: int
    name: str
    files: dict
    created: int
    expires: int


@dataclass
class Run:
    id: int
    event: str
    title: str
    actor: str
    sha: str
    branch: str
    attempts: list
    workflow: str = WORKFLOW
    jobs: list = field(default_factory=list)
    artifacts: list = field(default_factory=list)

    @property
    def created(self):
        return self.attempts[0].started

    @property
    def attempt(self):
        return self.attempts[-1]

    @property
    def ended(self):
        return self.attempt.completed is not None

    def attempt_number(self, now):
        return sum(attempt.started <= now for attempt in self.attempts)

    def status(self, now):
        """A run whose jobs all wait for a runner is `queued` again, though earlier jobs have ended."""
        if reached(self.attempts[self.attempt_number(now) - 1].completed, now):
            return "completed"
        return "in_progress" if any(job.status(now) == "in_progress" for job in self.jobs) else "queued"

    def conclusion(self, now):
        return self.attempts[self.attempt_number(now) - 1].conclusion if self.status(now) == "completed" else None

    def end(self, now):
        """Jobs that have not ended by now were cancelled."""
        for job in self.jobs:
            if job.completed is None:
                job.completed, job.conclusion = now, "cancelled"
        seen = {job.conclusion for job in self.jobs if job.attempt == len(self.attempts)}
        seen |= {"cancelled"} if self.attempt.cancelled else set()
        seen = {"failure" if conclusion == "timed_out" else conclusion for conclusion in seen}
        order = ["cancelled"] if self.attempt.cancelled else ["failure", "cancelled", "success"]
        self.attempt.completed, self.attempt.conclusion = now, next((c for c in order if c in seen), "skipped")

    def cancel(self, now, *, force=False):
        """A plain cancel only asks, and `always()` jobs still run; but a run that has not begun runs nothing."""
        self.attempt.cancelled = True
        if force or not any(job.started for job in self.jobs if job.attempt == len(self.attempts)):
            self.end(now)

    def artifact(self, name):
        return next((artifact for artifact in reversed(self.artifacts) if artifact.name == name), None)
