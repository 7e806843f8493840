"""A command, understood; and a command refused."""

from dataclasses import dataclass, field
from typing import Literal

from ci_bot.errors import InputError
from ci_bot.model.arch import Arch
from ci_bot.model.job import BuildOptions

Verb = Literal["run", "kill", "skip", "reuse-pipeline", "status", "help"]


class Refusal(InputError):
    """A command that will not be carried out, and the line to paste in its place."""

    def __init__(self, cause: str, paste: str) -> None:
        super().__init__(f"{cause} Try: {paste}")
        self.cause = cause
        self.paste = paste


@dataclass(frozen=True)
class Command:
    verb: Verb
    #: The command in its plain spelling, without `--commit`.
    line: str = ""
    commit: str | None = None
    archs: tuple[Arch, ...] = ()
    stages: tuple[str, ...] = ()
    gpu_types: tuple[str, ...] = ()
    tier: str | None = None
    fail_fast: bool = True
    reuse: bool = True
    options: BuildOptions = field(default_factory=BuildOptions)
    reason: str | None = None

    @property
    def tiers(self) -> list[str | None]:
        """The lists of the matrix that it builds, where None is the required one."""
        return [None, self.tier] if self.tier else [None]

    def on(self, commit: str) -> str:
        """The line that says the same of exactly this commit."""
        return f"{self.line} --commit {commit}"
