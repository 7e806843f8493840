"""Lets a program that a job receives find the shared libraries that were handed on with it.

CMake writes the absolute path of its build folder into a program, and that folder is gone when the test runs. So the
folders of such libraries go on `LD_LIBRARY_PATH`. That also keeps an installed older copy from being tested instead.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.linking import LibraryNeeds
from ci_bot.errors import listed
from ci_bot.model.image import Problem

_VARIABLE = "LD_LIBRARY_PATH"


def choose_library_folders(
    needs: Mapping[str, LibraryNeeds], checksums: Mapping[str, str]
) -> tuple[list[str], list[Problem]]:
    """Returns the folders to search, and a warning for each library that cannot be offered that way.

    `checksums` has every received file, and `needs` says what the programs and libraries among them need.
    """
    by_name = defaultdict(list)
    for path in checksums:
        by_name[posixpath.basename(path)].append(path)
    needed = {name for each in needs.values() for name in each.names if name in by_name}
    # The variable comes before a program's own RUNPATH. So a folder that has one of two different libraries of one name
    # would give that library to the programs that were linked with the other.
    ambiguous = {name for name in needed if len({checksums[path] for path in by_name[name]}) > 1}
    unsafe = {posixpath.dirname(path) for name in ambiguous for path in by_name[name]}
    folders, warnings = [], []
    for path, each in needs.items():
        for name in each.names:
            beside = (posixpath.join(posixpath.dirname(path), folder, name) for folder in each.relative_folders)
            if name not in by_name or any(posixpath.normpath(place) in checksums for place in beside):
                continue
            if safe := [folder for folder in map(posixpath.dirname, by_name[name]) if folder not in unsafe]:
                folders.append(safe[0])
            else:
                twins = listed(sorted(ambiguous), 3)
                cause = f"it may not find {name}, because the outputs have different libraries named {twins}"
                remedy = "Link with an RPATH from $ORIGIN, as CMake does with -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON."
                warnings.append(Problem(f"{cause}. {remedy}", path))
    return list(dict.fromkeys(folders)), warnings


def record_library_folders(received: Path, folders: Sequence[str]) -> None:
    """Notes the folders beside `CI_BOT_IN`, for `library_variables` to read."""
    # The loader would split a path at either of these characters.
    paths = [path for folder in folders if not {":", ";"} & set(path := str(received / folder))]
    if paths:
        _record(received).write_bytes(os.fsencode(":".join(paths)))


def library_variables(received: Path | None, variables: Mapping[str, str]) -> dict[str, str]:
    """Returns `LD_LIBRARY_PATH` with the recorded folders in front, or nothing if there are none."""
    if received:
        with suppress(FileNotFoundError):
            folders = os.fsdecode(_record(received).read_bytes())
            return {_VARIABLE: ":".join(filter(None, [folders, variables.get(_VARIABLE)]))}
    return {}


def _record(received: Path) -> Path:
    return received.with_name("library-path")
