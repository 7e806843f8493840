"""The errors that users see, and helpers for wording them.

A message gives the place, the cause and the remedy. Each class of error has its own exit status.
"""

from collections.abc import Iterable


class BotError(Exception):
    """An error that is shown to the user as one message, never as a traceback."""

    exit_status = 1


class InputError(BotError):
    """The user's arguments, comment or file is wrong."""

    exit_status = 2


class EnvironmentFault(BotError):
    """The machine or GitHub is at fault, not what the user wrote."""

    exit_status = 3


def quoted(text: str, limit: int = 80) -> str:
    """A user's value for a message: in quotes, on one line, and short."""
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:limit])
    return f'"{shown}..."' if len(text) > limit else f'"{shown}"'


def listed(names: Iterable[str], limit: int = 12) -> str:
    """The names joined with commas. Past `limit` of them, the rest are counted, as in "a, b and 3 more"."""
    everything = list(names)
    more = f" and {len(everything) - limit} more" if len(everything) > limit else ""
    return ", ".join(everything[:limit]) + more


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence for an unknown name. It suggests the nearest choice, or lists the choices if none is near."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(word[:80].casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from: {listed(by_folded.values(), 40)}." if by_folded else "There is none to choose from."


def counted(number: int, noun: str) -> str:
    """A number and its noun, as in "1 job" or "2 jobs"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
