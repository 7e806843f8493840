"""What a subcommand gives back, and plain text for people."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)


@dataclass(frozen=True)
class CommandOutput:
    #: For people, on standard output.
    text: str
    #: The fields of `--json`.
    data: Mapping[str, object]
    exit_status: int = 0


def failure(message: str, exit_status: int, data: Mapping[str, object] | None = None) -> CommandOutput:
    """Says it on standard error, with `--json` too."""
    print(printable(f"ci-bot: {message}"), file=sys.stderr)
    return CommandOutput("", {**(data or {}), "error": {"message": message}}, exit_status)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(printable(f"ci-bot: warning: {warning}"), file=sys.stderr)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns; the first row is the heading."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(text: str) -> str:
    """File names and logs come from the code under test, and must drive neither a terminal nor an Actions runner."""
    plain = _CONTROL.sub("?", text).encode(errors="replace").decode()
    return _WORKFLOW_COMMAND.sub(r"\1: :", plain).replace("##[", "## [")
