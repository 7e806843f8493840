"""What a comment can ask for: one type for each verb, with only the fields that the verb has."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ci_bot.errors import InputError
from ci_bot.model.arch import Arch
from ci_bot.model.job import BuildOptions

Verb = Literal["run", "kill", "skip", "reuse-pipeline", "status", "help"]


class Refusal(InputError):
    """A command that will not be carried out, and the line that its author can paste in its place."""

    def __init__(self, cause: str, paste: str) -> None:
        super().__init__(f"{cause} Try: {paste}")
        self.cause = cause
        self.paste = paste


@dataclass(frozen=True)
class CommandOnCommit:
    """A command that acts on the head of a pull request, and so can name that commit with `--commit`."""

    #: The command in its plain spelling, such as `/bot run --archs 8.0`, without `--commit`.
    line: str = ""
    commit: str | None = None

    def line_for(self, commit: str) -> str:
        """The line that asks for the same thing on exactly this commit."""
        return f"{self.line} --commit {commit}"


@dataclass(frozen=True)
class RunCommand(CommandOnCommit):
    """`run` starts jobs. With no flags, it chooses every required job."""

    verb: ClassVar[Verb] = "run"
    #: A job is chosen if it passes each of these three filters. An empty filter lets every job through.
    archs: tuple[Arch, ...] = ()
    job_patterns: tuple[str, ...] = ()
    runner_names: tuple[str, ...] = ()
    tier: str | None = None
    fail_fast: bool = True
    #: False if the chosen jobs are to run even where they have passed.
    reuse: bool = True
    options: BuildOptions = field(default_factory=BuildOptions)

    @property
    def tiers(self) -> list[str | None]:
        """The tiers whose statuses the command sets. None stands for the gate."""
        return [None, self.tier] if self.tier else [None]


@dataclass(frozen=True)
class KillCommand(CommandOnCommit):
    """`kill` cancels the pull request's pipelines."""

    verb: ClassVar[Verb] = "kill"


@dataclass(frozen=True)
class SkipCommand(CommandOnCommit):
    """`skip` passes the commit untested. With job patterns, it waives only the jobs that they name."""

    verb: ClassVar[Verb] = "skip"
    reason: str = ""
    job_patterns: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReusePipelineCommand(CommandOnCommit):
    """`reuse-pipeline` passes the commit on earlier results, if no job would have to run."""

    verb: ClassVar[Verb] = "reuse-pipeline"


@dataclass(frozen=True)
class StatusCommand:
    """`status` shows the state of every job."""

    verb: ClassVar[Verb] = "status"
    line: str


@dataclass(frozen=True)
class HelpCommand:
    """`help` lists the commands."""

    verb: ClassVar[Verb] = "help"
    line: str


Command = RunCommand | KillCommand | SkipCommand | ReusePipelineCommand | StatusCommand | HelpCommand
