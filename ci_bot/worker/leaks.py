"""Searches a file for the values of secrets, also inside the usual archives and compressed files.

This catches accidents, such as a log of the environment or a token that a build wrote into a wheel. Code that means to
leak a secret can always encode it in a way that nobody searches for.
"""

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Protocol

import zstandard

from ci_bot.masking import MIN_SECRET_CHARACTERS, spellings

#: A `.tar.gz` is two layers, and one inside a wheel is three.
MAX_LAYERS = 6
MAX_UNPACKED_BYTES = 32 << 30
_CHUNK_BYTES = 1 << 20
_TAR_MAGIC_AT = 257
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile, ValueError)


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


class MayLeak(Exception):
    """The file holds a secret, or could not be searched. The message says which, and follows the word "as"."""


class SecretSearch:
    """Searches files for some secrets, which are given by name."""

    def __init__(self, secrets: Mapping[str, str], max_unpacked_bytes: int = MAX_UNPACKED_BYTES) -> None:
        self._names = {
            form.encode(errors="surrogateescape"): name
            for name, value in secrets.items()
            for piece in _telling_pieces(value)
            for form in spellings(piece)
        }
        self._overlap = max(map(len, self._names), default=0)
        self._max_unpacked_bytes = self._room = max_unpacked_bytes

    def check(self, folder: Path, path: str) -> None:
        """Raises `MayLeak` unless the file's name and its content are free of the secrets."""
        self._room = self._max_unpacked_bytes
        self._look_in(path.encode(errors="surrogateescape"))
        try:
            with (folder / path).open("rb") as file:
                self._search(file, None)
                self._unpack(file, layers=0)
        except OSError as error:
            raise MayLeak(f"it cannot be searched for secrets: {error.strerror or error}") from None

    def _look_in(self, content: bytes) -> None:
        if name := next((name for form, name in self._names.items() if form in content), None):
            raise MayLeak(f"it holds the secret {name}")

    def _search(self, stream: _Stream, copy: IO[bytes] | None) -> None:
        """Searches a stream's own bytes. If they are packed in turn, they are also written to `copy`."""
        tail, is_packed = b"", None
        while chunk := _read(stream):
            self._look_in(tail + chunk)
            tail = (tail + chunk)[-self._overlap :]
            if copy is None:
                continue
            self._room -= len(chunk)
            if self._room < 0:
                raise MayLeak("it unpacks to more than can be searched for secrets")
            if is_packed := (bool(_format_of(chunk)) if is_packed is None else is_packed):
                copy.write(chunk)

    def _unpack(self, file: IO[bytes], layers: int) -> None:
        file.seek(0)
        if not (kind := _format_of(file.read(_TAR_MAGIC_AT + 5))):
            return
        if layers == MAX_LAYERS:
            raise MayLeak(f"it is packed more than {MAX_LAYERS} times, and cannot be searched for secrets")
        file.seek(0)
        # A file may only look like an archive, or be cut off. It is then searched as far as it can be unpacked.
        with suppress(*_DAMAGE), closing(_members(file, kind)) as members, tempfile.TemporaryFile() as copy:
            for member in members:
                copy.seek(0)
                copy.truncate()
                self._search(member, copy)
                self._unpack(copy, layers + 1)


def _telling_pieces(value: str) -> set[str]:
    """The whole value and its longest line. Its other lines, such as the header of a key, are in harmless files too."""
    longest = max((line.strip() for line in value.splitlines()), key=len)
    return {value.strip(), *([longest] if len(longest) >= MIN_SECRET_CHARACTERS else [])}


def _format_of(head: bytes) -> str | None:
    if head.startswith(b"ustar", _TAR_MAGIC_AT):
        return "tar"
    magic = {b"PK\3\4": "zip", b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
    return next((kind for start, kind in magic.items() if head.startswith(start)), None)


def _members(file: IO[bytes], kind: str) -> Generator[_Stream, None, None]:
    if kind == "tar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from (stream for member in tar if member.isfile() and (stream := tar.extractfile(member)))
    elif kind == "zip":
        yield from _zip_members(file)
    elif kind == "zstd":
        yield zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(
            file, read_across_frames=True, closefd=False
        )
    else:
        yield (
            gzip.GzipFile(fileobj=file, mode="rb") if kind == "gzip" else (bz2 if kind == "bzip2" else lzma).open(file)
        )


def _zip_members(file: IO[bytes]) -> Iterator[_Stream]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            try:
                stream = archive.open(member)
            except RuntimeError:
                raise MayLeak(
                    "it is encrypted or packed in an unusual way, and cannot be searched for secrets"
                ) from None
            with stream:
                yield stream


def _read(stream: _Stream) -> bytes:
    """Reads a chunk, or what is left before the end or before some damage."""
    # `read` would drop all that it had unpacked when it came to the damage, and `read1` returns that first.
    read = getattr(stream, "read1", stream.read)
    chunk = bytearray()
    try:
        while len(chunk) < _CHUNK_BYTES and (piece := read(_CHUNK_BYTES - len(chunk))):
            chunk += piece
    except _DAMAGE:
        pass
    except OSError as error:
        # gzip and bz2 report damage as an OSError without a number.
        if error.errno:
            raise
    return bytes(chunk)
