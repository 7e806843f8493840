"""Counts a job's time toward its `timeout_minutes`."""

import time


class JobClock:
    """A job's deadline. The clock is paused while the job waits for other jobs, and it starts out paused."""

    def __init__(self, timeout_minutes: float, runner_max_minutes: float) -> None:
        self._timeout_minutes, self._runner_max_minutes = timeout_minutes, runner_max_minutes
        self._paused_at: float | None = time.monotonic()
        #: The value of `time.monotonic()` at which the job times out. It is valid while the clock runs.
        self.deadline = self._paused_at + min(timeout_minutes, runner_max_minutes) * 60

    def pause(self) -> None:
        self._paused_at = time.monotonic()

    def resume(self) -> None:
        """Moves the deadline by the length of the pause. It does nothing if the clock is running."""
        if self._paused_at is not None:
            self.deadline += time.monotonic() - self._paused_at
        self._paused_at = None

    @property
    def timeout_message(self) -> str:
        """Tells the user of a job that timed out which limit it met, and what to do."""
        if self._timeout_minutes <= self._runner_max_minutes:
            return f"timeout_minutes is {self._timeout_minutes:g}. Raise `timeout_minutes`, or do less."
        return f"a job has {self._runner_max_minutes:g} minutes on GitHub's hosted runners. Do less, or use your own."
