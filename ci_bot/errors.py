"""The errors that users see. Each says the place, the cause and the remedy, and carries its exit status."""

from collections.abc import Iterable


class BotError(Exception):
    """A fault that is reported as one message, never as a traceback."""

    exit_status = 1


class InputError(BotError):
    """Bad arguments, a bad comment or a bad file."""

    exit_status = 2


class EnvironmentFault(BotError):
    """The machine or GitHub is at fault, not what the user wrote."""

    exit_status = 3


def quoted(text: str, limit: int = 80) -> str:
    """A user's value for a message: in quotes, on one line, and short."""
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:limit])
    return f'"{shown}..."' if len(text) > limit else f'"{shown}"'


def listed(names: Iterable[str], limit: int = 12) -> str:
    """Names for a message, cut after `limit` of them."""
    everything = list(names)
    more = f" and {len(everything) - limit} more" if len(everything) > limit else ""
    return ", ".join(everything[:limit]) + more


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The remedy for a name that is not known: the nearest one, or else all of them."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(word[:80].casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from: {listed(by_folded.values(), 40)}." if by_folded else "There is none to choose from."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
