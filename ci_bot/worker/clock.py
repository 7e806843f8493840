"""Counts a job's time toward its `timeout_minutes`."""

import time


class JobClock:
    """A job's deadline. The clock is paused while the job waits for other jobs, and it starts out paused."""

    def __init__(self, timeout_minutes: float, runner_max_minutes: float) -> None:
        self._timeout_minutes, self._runner_max_minutes = timeout_minutes, runner_max_minutes
        self._paused_at: float | None = time.monotonic()
        self._own_deadline = self._paused_at + timeout_minutes * 60
        #: When the runner's own limit is reached. Unlike `timeout_minutes`, that counts the time in a cluster's queue.
        self.runner_deadline = self._paused_at + runner_max_minutes * 60

    @property
    def deadline(self) -> float:
        """The value of `time.monotonic()` at which the job times out. It is valid while the clock runs."""
        return min(self._own_deadline, self.runner_deadline)

    def pause(self) -> None:
        self._paused_at = time.monotonic()

    def resume(self) -> None:
        """Moves the deadline by the length of the pause. It does nothing if the clock is running."""
        if self._paused_at is not None:
            pause = time.monotonic() - self._paused_at
            self._own_deadline += pause
            self.runner_deadline += pause
        self._paused_at = None

    def leave_out(self, seconds: float) -> None:
        """Does not count a wait in a cluster's queue toward `timeout_minutes`."""
        self._own_deadline += seconds

    @property
    def timeout_message(self) -> str:
        """Tells the user of a job that timed out which limit it met, and what to do."""
        if self._own_deadline <= self.runner_deadline:
            return f"timeout_minutes is {self._timeout_minutes:g}. Raise `timeout_minutes`, or do less."
        return f"a job has {self._runner_max_minutes:g} minutes on GitHub's hosted runners. Do less, or use your own."
