"""Files that the repository keeps outside the package, and that the wheel carries inside it."""

from pathlib import Path

_IN_WHEEL = Path(__file__).with_name("_shipped")


def shipped_text(path: str) -> str:
    """`path` is from the root of the bot's repository, which is where an editable install finds it."""
    root = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2]
    return (root / path).read_text(encoding="utf-8")
