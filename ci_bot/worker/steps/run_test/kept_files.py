"""Puts aside what one attempt wrote in `CI_BOT_OUT`, so that the next neither overwrites it nor is judged by it."""

from pathlib import Path

from ci_bot.folders import remove_tree, walk

#: The folder, within a job's folder, that has a folder for each attempt but the one that decided.
ATTEMPTS = "attempts~"


class AttemptFiles:
    """The files that the test adds to a job's folder. Create it before the first attempt."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._there_before = {ATTEMPTS, *(path for path, _ in walk(folder))}

    @staticmethod
    def is_current(path: str) -> bool:
        return not path.startswith(f"{ATTEMPTS}/")

    def put_aside(self, name: str) -> None:
        for path in self._added_to(self._folder):
            (place := self._folder / ATTEMPTS / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / path).rename(place)

    def bring_back(self, name: str) -> None:
        kept = self._folder / ATTEMPTS / name
        for path in self._added_to(kept):
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            (kept / path).rename(self._folder / path)
        remove_tree(kept)

    def _added_to(self, folder: Path) -> list[str]:
        """A new folder stands for everything in it."""
        entries = walk(folder, enters=lambda path: path in self._there_before and path != ATTEMPTS)
        return [path for path, _ in entries if path not in self._there_before]
