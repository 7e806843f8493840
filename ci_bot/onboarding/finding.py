"""The result type that all of `ci-bot doctor`'s checks share."""

from dataclasses import dataclass
from typing import Literal, Self

from ci_bot.errors import BotError


@dataclass(frozen=True)
class Finding:
    """The result of one of `ci-bot doctor`'s checks, which is one row of its table."""

    check: str
    state: Literal["ok", "warning", "failed", "not checked"]
    #: What the check found. If something is wrong, the message ends with the remedy.
    message: str
    exit_status: int = 0

    @classmethod
    def failure(cls, check: str, error: BotError) -> Self:
        return cls(check, "failed", str(error), error.exit_status)
