"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal, Self

from ci_bot.errors import BotError


@dataclass(frozen=True)
class Finding:
    check: str
    state: Literal["ok", "warning", "failed", "not checked"]
    #: Unless all is well, it ends with the remedy.
    message: str
    exit_status: int = 0

    @classmethod
    def failure(cls, check: str, error: BotError) -> Self:
        return cls(check, "failed", str(error), error.exit_status)
