"""Makes anyone's text safe in GitHub's Markdown, so that it gives no markup, mention, reference or link.

Code spans and fences are the only places where GitHub leaves `@name` and `#1` alone, so such text goes into those.
"""

import re

from ci_bot.masking import mask_tokens

_TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PLAIN_WORD = re.compile(r"""(?!.*(?:www\.|gh-[0-9]))[A-Za-z0-9,./+=;'"()-]*+[:?]?[)"'.,;]*""", re.IGNORECASE)
_CODE_OR_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:]*)(?!\S)|\S+")


def _cleaned(text: str, limit: int) -> str:
    # A job hides its own secrets. Tokens are masked here too, for GitHub's logs and for an older version's results.
    shown = mask_tokens(_TERMINAL_COLOURS.sub("", text[: 2 * limit]))
    shown = "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in shown)
    # A program that searches the raw comment for the bot's marker must not find one in quoted text.
    shown = shown.replace("<!--", "<! --")
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def _fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: object, limit: int = 300) -> str:
    # GitHub does not take a very long row of backticks for the edge of a span.
    shown = re.sub("`{3,}", "``", _cleaned(str(text), limit).strip()) or " "
    fence, padding = _fence_for(shown, 1), " " if "`" in shown else ""
    return f"{fence}{padding}{shown}{padding}{fence}"


def cell(text: object, limit: int = 120) -> str:
    """A code span for a table. A vertical bar would end the cell, so it is replaced."""
    return code(str(text).replace("|", "¦"), limit)


def block(text: str, lines: int = 1, limit: int = 2100) -> str:
    """The last lines of a text, as a fenced code block."""
    shown = "\n".join(_cleaned(line, limit) for line in text.rstrip().rsplit("\n", lines)[-lines:])
    shown = re.sub("`{9,}", "`" * 8, shown)
    fence = _fence_for(shown, 3)
    return f"{fence}\n{shown}\n{fence}"


def prose(text: str, limit: int = 6000) -> str:
    """One of the bot's own messages, which may quote a user. Each word that could act as Markdown becomes code."""

    def safe(match: re.Match[str]) -> str:
        if match[1]:
            return code(match[1]) + match[2]
        word = match[0].rstrip(".,;:") or match[0]
        return match[0] if _PLAIN_WORD.fullmatch(match[0]) else code(word) + match[0][len(word) :]

    return _CODE_OR_WORD.sub(safe, _cleaned(text, limit).strip())


def duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min" + (f" {whole % 60} s" if whole % 60 else "")
    return f"{whole // 3600} h {whole % 3600 // 60} min"
