"""Reads the members of wheels and of other zip files.

Nothing is extracted under a name from the wheel. The caller gets a stream, to read into memory or into a file that it
names itself.
"""

import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ci_bot.binaries.formats import HEAD_BYTES, refuse_placeholder
from ci_bot.binaries.limits import BadBinary, cut_off, damaged
from ci_bot.binaries.manifest import lies_outside
from ci_bot.errors import quoted

#: `zipfile` raises any of these for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise damaged(f"it does not unzip ({quoted(str(error) or 'the data ends early')})") from None


class WheelReader:
    """Lists and opens wheels' members. It keeps the last wheel open, as opening one reads its whole list of members."""

    def __init__(self) -> None:
        self._last: tuple[Path, zipfile.ZipFile] | None = None

    def members(self, location: Path) -> list[zipfile.ZipInfo]:
        with location.open("rb") as file:
            refuse_placeholder(file.read(HEAD_BYTES), "a wheel")
        members = [member for member in self._wheel(location).infolist() if not member.filename.endswith("/")]
        size = location.stat().st_size
        if not all(0 <= member.header_offset < size for member in members):
            raise cut_off("a member")
        if sum(member.compress_size for member in members) > size:
            raise damaged("its members overlap")
        return members

    @contextmanager
    def open(self, location: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with _damage_reported(), self._wheel(location).open(member) as stream:
            yield stream

    def close(self) -> None:
        if self._last:
            self._last[1].close()
            self._last = None

    def _wheel(self, location: Path) -> zipfile.ZipFile:
        if not self._last or self._last[0] != location:
            self.close()
            with _damage_reported():
                self._last = location, zipfile.ZipFile(location)
        return self._last[1]


def check_member(member: zipfile.ZipInfo) -> None:
    if lies_outside(member.filename):
        raise BadBinary("lies outside the wheel's folder. Build the wheel again without it.")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise BadBinary("is a link, which installers turn into a text file. Put the file itself in the wheel.")
    # For bzip2 and LZMA, Python puts no limit on how much one read unpacks.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadBinary("is compressed by another method than deflate. Build the wheel again with deflate.")
