"""Reads the workflows and schemas that `init` copies into a repository.

The bot's repository keeps them outside the Python package, and its wheel carries a copy inside the package.
"""

from pathlib import Path

_IN_WHEEL = Path(__file__).with_name("_shipped")


def shipped_text(path: str) -> str:
    """Returns a file's text. `path` is from the root of the bot's repository, where an editable install reads it."""
    root = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2]
    return (root / path).read_text(encoding="utf-8")
