"""What a subcommand returns, and helpers that write plain text for people."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)


@dataclass(frozen=True)
class CommandOutput:
    """What a subcommand returns. `main` prints either its text or its data, and exits with its status."""

    #: The text for people, which goes to standard output.
    text: str
    #: The fields of the JSON object that `--json` prints in its place.
    data: Mapping[str, object]
    exit_status: int = 0


def failure(message: str, exit_status: int, data: Mapping[str, object] | None = None) -> CommandOutput:
    """Prints an error on standard error, even under `--json`, and returns the output that reports it."""
    print(printable(f"ci-bot: {message}"), file=sys.stderr)
    return CommandOutput("", {**(data or {}), "error": {"message": message}}, exit_status)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(printable(f"ci-bot: warning: {warning}"), file=sys.stderr)


def table(rows: Sequence[Sequence[object]]) -> str:
    """The rows as text in aligned columns. A heading, if there is one, is the first row."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(text: str) -> str:
    """The text with nothing in it that a terminal or an Actions runner would obey.

    File names and logs come from the code under test, which is not trusted. Control characters become "?", and workflow
    commands such as "::error::" are broken up with a space.
    """
    plain = _CONTROL.sub("?", text).encode(errors="replace").decode()
    return _WORKFLOW_COMMAND.sub(r"\1: :", plain).replace("##[", "## [")
