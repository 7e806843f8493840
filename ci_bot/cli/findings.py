"""What `verify`, `pack` and `embed` share: how they take a path, and how they report warnings and problems."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_bot.cli.output import CommandOutput
from ci_bot.errors import InputError, counted
from ci_bot.model.image import Problem


def path_argument(text: str) -> Path:
    # Path("") means the current folder. So with a shell variable that is not set, `ci-bot verify "$WHEEL"` would check
    # the wrong files, and could pass.
    if not text:
        raise InputError('a path is empty: is a variable not set? Write "." for this folder.')
    return Path(text)


def findings_output(
    problems: Sequence[Problem], warnings: Sequence[Problem], summary: str, data: Mapping[str, object], body: str = ""
) -> CommandOutput:
    """The body, then a line for each warning and problem, then a last line that starts with OK or FAILED.

    A problem makes the exit status 1. A warning does not.
    """
    findings = {"warning": warnings, "problem": problems}
    # A line break in a file's name must not start a line of its own, which a CI runner could take for a command.
    lines = [" ".join(f"{noun}: {each}".splitlines()) for noun, some in findings.items() for each in some]
    totals = [summary, *(counted(len(some), noun) for noun, some in findings.items() if some)]
    last = f"{'FAILED' if problems else 'OK'}: {', '.join(totals)}."
    fields = {
        f"{noun}s": [{"path": each.path, "message": each.message} for each in some] for noun, some in findings.items()
    }
    text = "\n\n".join(filter(None, [body, "\n".join(lines), last]))
    return CommandOutput(text, {"ok": not problems, **data, **fields}, 1 if problems else 0)
