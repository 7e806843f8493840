"""Finds the file of the repository that a build's error is about.

A compiler prints a path as it was given, so the path may start from any folder in which the build ran.
"""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from ci_bot.worker.build_log.errors import LoggedError

_MAX_NAMESAKES_READ = 200
_LARGEST_FILE_READ = 8 << 20
_MAX_WORDS_IN_A_PATH = 8
# For gemm.cu, nvcc makes files such as tmpxft_0000456c_00000000-6_gemm.compute_80.ptx, and CMake makes gemm.cu.o.
_PRODUCT = re.compile(
    r"(?:.*tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_)?(?P<stem>.+?)(?:\.cu|\.compute_\w+)*\.(?:o|ptx|cubin|cudafe1\.\w+)"
)


@dataclass(frozen=True)
class ErrorPlace:
    """Where to show an error. The path is empty if the log names no file."""

    path: str = ""
    line: int | None = None
    #: Words to put before the message, if the error itself is in a file that is not the project's.
    note: str = ""


class PlaceFinder:
    """Turns the paths of a log into paths from the root of the checkout."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self._root = root
        self._roots = list(dict.fromkeys([f"{root.absolute()}/", f"{root.resolve()}/"]))
        self._paths = set(paths)
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)

    def without_root(self, text: str) -> str:
        for root in self._roots:
            text = text.replace(root, "")
        return text

    def of(self, error: LoggedError) -> ErrorPlace:
        """An error in someone else's file, such as a header of the toolkit, is placed at the line that led there."""
        if path := self._own_file(error.path, error, is_quoted=True):
            return ErrorPlace(path, error.line)
        if path := self._source_of(error.product or error.path, error):
            return ErrorPlace(path)
        foreign = self.without_root(posixpath.normpath(error.path)) if error.path else ""
        for caller, line in (*error.callers, *error.includers):
            if path := self._own_file(caller, error):
                note = f"in {'/'.join(foreign.split('/')[-3:])}:{error.line}: " if error.line else ""
                return ErrorPlace(path, line, note)
        # Without a line, the path is that of an object file or of a file that nvcc generated.
        return ErrorPlace(foreign, error.line) if error.line else ErrorPlace()

    def _source_of(self, product: str, error: LoggedError) -> str | None:
        if not (named := _PRODUCT.fullmatch(product)):
            return None
        # A build keeps its objects in folders of its own, so only the end of the path is the source's.
        sources = self._sharing_the_longest_end(self.without_root(f"{named['stem']}.cu"))
        return self._choose(sources, self._from_folders(f"{named['stem']}.cu", error))

    def _own_file(self, printed: str, error: LoggedError, *, is_quoted: bool = False) -> str | None:
        # A path may have spaces in it, and other words may stand before it, so the longest reading is tried first.
        words = printed.split(" ")[-_MAX_WORDS_IN_A_PATH:]
        for path in (posixpath.normpath(" ".join(words[start:])) for start in range(len(words))):
            candidates, likely = self._candidates(path), self._from_folders(path, error)
            candidates = list(dict.fromkeys([*likely, *candidates]))
            if len(candidates) > 1 and is_quoted:
                quoted = [each for each in candidates[:_MAX_NAMESAKES_READ] if self._is_quoted(each, error)]
                candidates = quoted or candidates
            if chosen := self._choose(candidates, likely):
                return chosen
        return None

    @staticmethod
    def _choose(candidates: Sequence[str], likely: Sequence[str]) -> str | None:
        return candidates[0] if len(candidates) == 1 else next((path for path in likely if path in candidates), None)

    def _from_folders(self, path: str, error: LoggedError) -> list[str]:
        """The files that the path names from the folders that the build said it was in, and then from the root."""
        joined = (posixpath.normpath(self._root.absolute() / folder / path) for folder in (*error.folders, ""))
        return [path for path in map(self.without_root, joined) if path in self._paths]

    def _candidates(self, path: str) -> list[str]:
        """The files that the path could name from some folder."""
        if not path.startswith("/"):
            end = re.sub(r"^(\.\./)+", "", path)
            return [each for each in self._by_name.get(posixpath.basename(end), ()) if f"/{each}".endswith(f"/{end}")]
        # pip and `python -m build` may build a copy of the project, which they delete. A file that is still there is
        # someone else's, even if the project has one of that name.
        if os.path.lexists(path) or "/site-packages/" in path:
            return []
        return [each for each in self._sharing_the_longest_end(path) if path.endswith(f"/{each}")]

    def _sharing_the_longest_end(self, path: str) -> list[str]:
        def shared(other: str) -> int:
            pairs = zip(reversed(other.split("/")), reversed(path.split("/")), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        namesakes = self._by_name.get(posixpath.basename(path), [])
        longest = max(map(shared, namesakes), default=0)
        return [each for each in namesakes if shared(each) == longest]

    def _is_quoted(self, path: str, error: LoggedError) -> bool:
        """Whether the file's line is the one that the log quotes below the error."""
        file = self._root / path
        with suppress(OSError):
            if error.line and file.is_file() and file.stat().st_size <= _LARGEST_FILE_READ:
                with file.open(errors="replace") as lines:
                    code = _bare(next(islice(lines, error.line - 1, None), "").partition("//")[0])
                if error.cmake_command:
                    return code.lower().startswith(f"{error.cmake_command.lower()}(")
                quoted = (_bare(line.partition("//")[0]) for line in error.quoted)
                return bool(code) and any(line.endswith(code) for line in quoted)
        return False


def _bare(code: str) -> str:
    """The code without its spaces, which nvcc and pip change."""
    return "".join(code.split())
