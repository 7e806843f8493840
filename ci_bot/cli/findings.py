"""What `verify`, `pack` and `embed` share: their paths, and an end of warnings, problems and one line."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_bot.cli.output import CommandOutput
from ci_bot.errors import InputError, counted
from ci_bot.model.image import Problem


def path_argument(text: str) -> Path:
    # Path("") is this folder, so a variable that is not set would have some other files checked, and pass.
    if not text:
        raise InputError('a path is empty: is a variable not set? Write "." for this folder.')
    return Path(text)


def verdict(
    problems: Sequence[Problem], warnings: Sequence[Problem], summary: str, data: Mapping[str, object], body: str = ""
) -> CommandOutput:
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
