"""Reads sources and headers for one build. It remembers each file, however many compiles use it."""

import hashlib
import os
import posixpath
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ci_bot.compile.directives import PreprocessorDirectives, read_directives

#: The clock that Linux takes file times from. It lags the exact clock by a few milliseconds.
_CLOCK_REALTIME_COARSE = 5
_SECOND = 10**9


def file_clock() -> int:
    """The present time in nanoseconds, as a file that changed at this moment would be stamped."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


class SourceFileReader:
    """Answers questions about files and folders, always as they were when it first looked at each one.

    A path is either absolute or relative to the `root` that is passed with it.
    """

    def __init__(self) -> None:
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}
        self._directives: dict[str, PreprocessorDirectives] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._is_file: dict[str, bool] = {}

    def digest(self, root: Path, path: str) -> str:
        """A hash of the file's content. Empty if no regular file can be found at the path."""
        full = _join(root, path)
        if full not in self._digests:
            signature = _signature(full)
            self._digests[full] = signature, hashlib.sha256(_content(full)).hexdigest() if signature else ""
        return self._digests[full][1]

    def size(self, root: Path, path: str) -> int:
        return self._digests[_join(root, path)][0][1] if self.digest(root, path) else 0

    def directives(self, root: Path, path: str) -> PreprocessorDirectives:
        digest = self.digest(root, path)
        if digest not in self._directives:
            self._directives[digest] = read_directives(_content(_join(root, path)) if digest else b"")
        return self._directives[digest]

    def listing(self, root: Path, folder: str) -> frozenset[str]:
        full = _join(root, folder)
        if full not in self._listings:
            try:
                # "", "." and ".." are added because they are the first part of names such as "/a", "./a" and "../a".
                self._listings[full] = frozenset(["", ".", "..", *os.listdir(full)])  # noqa: PTH208
            except OSError:
                self._listings[full] = frozenset()
        return self._listings[full]

    def existing(self, root: Path, folders: Iterable[str], names: Iterable[str]) -> list[str]:
        """Looks for each of the names in each of the folders, and returns the sorted paths of the files that exist."""
        by_start: dict[str, list[str]] = {}
        for name in names:
            by_start.setdefault(name.partition("/")[0], []).append(name)
        starts = frozenset(by_start)
        found = []
        for folder in folders:
            for start in starts & self.listing(root, folder):
                for name in by_start[start]:
                    path = f"{folder}/{name}" if folder and start else name
                    full = _join(root, path)
                    if full not in self._is_file:
                        self._is_file[full] = bool(_signature(full))
                    if self._is_file[full]:
                        found.append(path)
        return sorted(found)

    def unchanged(self, root: Path, paths: Iterable[str], since: int) -> bool:
        """Whether every file is as it was at the first look, and last changed before `since`, a `file_clock()` time."""
        for full in (_join(root, path) for path in paths):
            now = _signature(full)
            if not now or now != self._digests.get(full, (now,))[0]:
                return False
            # This uses the ctime, because no program can set that back. Some file systems keep it in whole seconds, so
            # such a time is taken to be up to two seconds later.
            changed = now[-1] if now[-1] % _SECOND else now[-1] + 2 * _SECOND
            if changed >= since:
                return False
        return True

    def reachable(self, root: Path, source: str, folders: Sequence[str]) -> Iterator[str]:
        """Yields the source, and every header in these folders that it may include, directly or through others."""
        reached, seen = [source], {source}
        for path in reached:
            yield path
            names = self.directives(root, path).included
            for header in map(posixpath.normpath, self.existing(root, [posixpath.dirname(path), *folders], names)):
                if header not in seen:
                    seen.add(header)
                    reached.append(header)


def _join(root: Path, path: str) -> str:
    return path if path.startswith("/") else f"{root}/{path}"


def _content(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def _signature(path: str) -> tuple[int, ...]:
    """Numbers that change whenever the file does. The last is the ctime. Empty if the path is not a regular file."""
    try:
        status = link = os.lstat(path)
        if stat.S_ISLNK(link.st_mode):
            status = os.stat(path)  # noqa: PTH116 - pathlib would double the time of a warm build's lookups
    except OSError:
        return ()
    if not stat.S_ISREG(status.st_mode):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, max(status.st_ctime_ns, link.st_ctime_ns)
