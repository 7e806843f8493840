"""How `verify`, `pack` and `embed` end: their warnings and problems, then one line."""

from collections.abc import Mapping, Sequence

from ci_bot.cli.output import Output
from ci_bot.model.image import Problem


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def verdict(
    problems: Sequence[Problem], warnings: Sequence[Problem], summary: str, data: Mapping[str, object], body: str = ""
) -> Output:
    findings = {"warning": warnings, "problem": problems}
    # A line break in a file's name must not start a line of its own, which a CI runner could take for a command.
    lines = [" ".join(f"{noun}: {each}".splitlines()) for noun, some in findings.items() for each in some]
    totals = [summary, *(counted(len(some), noun) for noun, some in findings.items() if some)]
    last = f"{'FAILED' if problems else 'OK'}: {', '.join(totals)}."
    fields = {
        f"{noun}s": [{"path": each.path, "message": each.message} for each in some] for noun, some in findings.items()
    }
    text = "\n\n".join(filter(None, [body, "\n".join(lines), last]))
    return Output(text, {"ok": not problems, **data, **fields}, 1 if problems else 0)
