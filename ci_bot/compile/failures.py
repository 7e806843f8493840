"""Turns an exception during a compile into the problem that the user is shown."""

from collections.abc import Iterator
from contextlib import contextmanager

from ci_bot.compile.order import CompileOrder
from ci_bot.compile.slot import CompileStopped, CompileTimedOut
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.model.image import Problem


class FailureRecorder:
    """The base of `CubinTask` and `JobCompilation`: it keeps a failure as `problem` instead of raising it."""

    def __init__(self, order: CompileOrder, source: str = "") -> None:
        self.order = order
        self.source = source
        self.problem: Problem | None = None
        #: Whether the machine is to blame for the problem, and not the code.
        self.fault = False
        self.timed_out = False

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        """Catches what the block raises and records it. A compile that is only stopped has no problem."""
        try:
            yield
        except CompileStopped:
            pass
        except CompileTimedOut:
            self.timed_out = True
            self._fail(f"timed out before this compiled: {self.order.timeout}")
        except BotError as error:
            self.fault = isinstance(error, EnvironmentFault)
            self._fail(str(error))
        except OSError as error:
            self.fault = True
            self._fail(f"{error.filename or 'this machine'}: {error.strerror or error}.")

    def _fail(self, message: str) -> None:
        self.problem = Problem(message, self.source, source=self.source)
