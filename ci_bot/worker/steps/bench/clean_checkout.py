"""Puts a benchmark's checkout back as it was after `setup`, so that no run sees what another one left there."""

import os
import shutil
from pathlib import Path

from ci_bot.folders import remove_tree, walk


class CleanCheckout:
    """It keeps a copy, but uses that only if a run changed or removed a file. A `setup` can install gigabytes."""

    def __init__(self, root: Path) -> None:
        self._root, self._copy = root, root.with_name(f"{root.name}-clean")
        remove_tree(self._copy)
        shutil.copytree(root, self._copy, symlinks=True, copy_function=_copy_plain_file)
        self._stamps = self._read_stamps()

    def restore(self) -> None:
        found = self._read_stamps()
        is_whole = found.items() >= self._stamps.items()
        # The folder itself stays, because a launcher is running in it.
        for path in sorted(found.keys() - self._stamps.keys() if is_whole else found):
            remove_tree(self._root / path)
        if not is_whole:
            shutil.copytree(self._copy, self._root, symlinks=True, dirs_exist_ok=True)
        restored = self._read_stamps()
        if left := restored.keys() - self._stamps.keys():
            raise PermissionError(f"the benchmark left {min(left)} in the checkout, and it cannot be removed")
        self._stamps = restored

    def close(self) -> None:
        remove_tree(self._copy)

    def _read_stamps(self) -> dict[str, tuple[int, ...]]:
        return {path: _stamp(entry) for path, entry in walk(self._root)}


def _copy_plain_file(file: str, copy: str) -> None:
    """A pipe or a socket that the `setup` made cannot be copied."""
    if Path(file).is_file():
        shutil.copy2(file, copy)


def _stamp(entry: os.DirEntry[str]) -> tuple[int, ...]:
    """No program can set a file's `ctime` back. That of a folder changes with each file that is added."""
    status = entry.stat(follow_symlinks=False)
    if entry.is_dir(follow_symlinks=False):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
