"""The verbs and their flags. The parser, the help and the reference page all read this one table."""

from dataclasses import dataclass

from ci_bot.commands.types import Verb


@dataclass(frozen=True)
class FlagSyntax:
    """How one flag is written, and what the help says of it."""

    name: str
    help: str
    #: What the help calls the flag's value. It is empty for a switch.
    value: str = ""
    value_is_optional: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def usage(self) -> str:
        return " ".join(filter(None, [self.name, f"[{self.value}]" if self.value_is_optional else self.value]))


@dataclass(frozen=True)
class VerbSyntax:
    """How one verb is written, which role may give it, and which flags it takes."""

    verb: Verb
    help: str
    role: str
    flags: tuple[FlagSyntax, ...] = ()
    aliases: tuple[str, ...] = ()


_COMMIT = FlagSyntax("--commit", "The head commit in full. A fork's pull request needs it.", "SHA")
_EXPERIMENT = "An experiment: it never counts toward the gate."

VERBS = (
    VerbSyntax(
        "run",
        "Cancels running pipelines, and starts the required jobs that have not passed on these inputs.",
        "run",
        (
            FlagSyntax(
                "--disable-fail-fast", "Other jobs go on after one fails, and a job reports all its compile errors."
            ),
            FlagSyntax(
                "--archs",
                "Only the jobs for these architectures, and those that they need.",
                "LIST",
                aliases=("--arch",),
            ),
            FlagSyntax("--stage-list", "Only the jobs with these ids or targets, and those that they need.", "GLOBS"),
            FlagSyntax("--gpu-type", "Only the jobs that go to these runners, and those that they need.", "NAMES"),
            FlagSyntax("--tier", "Also this tier's jobs, under a status of their own. Fail-fast is off.", "NAME"),
            FlagSyntax("--post-merge", "The same as `--tier post-merge`."),
            FlagSyntax("--disable-reuse-test", "Runs jobs that have passed again."),
            FlagSyntax(
                "--reuse-test", "The default. An id after it is accepted, and not needed.", "ID", value_is_optional=True
            ),
            FlagSyntax("--skip-test", f"Builds without testing. {_EXPERIMENT}"),
            FlagSyntax("--compiler", f"Compiles every source with `nvcc` or `nvrtc`. {_EXPERIMENT}", "NAME"),
            FlagSyntax("--enable", f"Turns build options on. {_EXPERIMENT}", "OPTIONS"),
            FlagSyntax("--disable", f"Turns build options off. {_EXPERIMENT}", "OPTIONS"),
            FlagSyntax("--dump", "Runs the chosen jobs, passed or not, and uploads more.", "OPTIONS"),
            FlagSyntax("--detailed-log", "Runs the chosen jobs, passed or not, and logs each compiler call."),
            _COMMIT,
        ),
    ),
    VerbSyntax("kill", "Cancels running pipelines.", "run", (_COMMIT,), aliases=("cancel", "stop")),
    VerbSyntax(
        "skip",
        "Cancels running pipelines, and passes this commit untested.",
        "override",
        (
            FlagSyntax("--comment", "The reason, which the gate shows. Required.", "WHY"),
            FlagSyntax(
                "--stage-list", "Waives only these jobs and those that need them, and cancels nothing.", "GLOBS"
            ),
            _COMMIT,
        ),
    ),
    VerbSyntax(
        "reuse-pipeline",
        "Cancels running pipelines, and passes this commit on earlier results. Refused if a job's inputs changed.",
        "run",
        (_COMMIT,),
    ),
    VerbSyntax("status", "Shows the current table.", "anyone"),
    VerbSyntax("help", "Shows the commands. So does `--help` after any of them.", "anyone"),
)

#: These flags of TensorRT-LLM's bot have no meaning here. Each maps to advice, and to the nearest flags that work.
FOREIGN_FLAGS = {
    "--extra-stage": ("Put the extra architectures in a tier of the matrix, and run that.", "--post-merge"),
    "--test-backend": ("Choose jobs by id or by target.", '--stage-list "*"'),
    "--add-multi-gpu-test": ("A target with `gpus` is required like any other, so a plain run includes it.", ""),
    "--only-multi-gpu-test": ("Choose those jobs by id or by target.", '--stage-list "*"'),
    "--disable-multi-gpu-test": ("Choose the other jobs by id or by target.", '--stage-list "*"'),
    "--debug": (
        "There is no shell into a job: read its detailed log, or repeat it with `ci-bot local`.",
        "--detailed-log",
    ),
    "--high-priority": ("GitHub's queue has no priorities. Fewer jobs start sooner.", '--stage-list "*"'),
}
