"""Escapes the names of files in an artifact. One name that upload-artifact refuses fails the whole upload."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import MANIFEST, lies_outside, parse_manifest
from ci_bot.folders import walk

# upload-artifact accepts a backslash, but it comes back as a slash, so it is escaped too.
_REFUSED = re.compile(r'[":<>|*?\r\n\\]')


def escape_names(folder: Path) -> None:
    """`log 12:30.txt` becomes `log 12%3A30.txt`."""
    for path in [path for path, entry in walk(folder) if entry.is_file()]:
        _rename(folder / path, folder / _escaped(path))


def restore_names(folder: Path) -> None:
    """Gives a build's files the names in its manifest again. If the manifest is damaged, the job reports that later."""
    with suppress(OSError, BadBinary):
        for entry in parse_manifest((folder / MANIFEST).read_bytes()).files:
            if not lies_outside(entry.path):
                _rename(folder / _escaped(entry.path), folder / entry.path)


def _escaped(path: str) -> str:
    return _REFUSED.sub(lambda match: f"%{ord(match[0]):02X}", path)


def _rename(old: Path, new: Path) -> None:
    if not os.path.lexists(new):
        with suppress(OSError):
            os.renames(old, new)
