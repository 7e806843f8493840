"""Packs and unpacks archives, in the form in which TensorRT-LLM keeps its cubins.

An archive is called `<stem>.cubin.tar.zst`. It is a tar file that holds one cubin, compressed with zstd.
"""

import posixpath
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress

import zstandard

from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.limits import MAX_IMAGE_BYTES, MIB, BadBinary, check_size, cut_off, damaged
from ci_bot.errors import quoted

SUFFIX = ".tar.zst"
ARCHIVE_SUFFIX = ".cubin" + SUFFIX
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_BLOCK = tarfile.BLOCKSIZE
_LONG_NAME_TYPES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME)
_PAX_PATH = re.compile(rb"^\d++ path=(.*)$", re.MULTILINE)
_MAX_HEADERS = 16
# How many bytes are unpacked between two checks of the size. zstd expands data at most 32,768 times, so one step
# overshoots a limit by no more than 128 MiB.
_STEP = 4096
_REMEDY = "Pack it again with `ci-bot pack`."


def pack_archive(name: str, cubin: bytes) -> bytes:
    """Returns the archive of the cubin called `name`. Its bytes do not depend on the user, the time or the umask."""
    member = tarfile.TarInfo(name)
    member.size = len(cubin)
    tar = member.tobuf(tarfile.PAX_FORMAT, "utf-8") + cubin + bytes(-len(cubin) % _BLOCK + 2 * _BLOCK)
    return zstandard.ZstdCompressor(write_checksum=True).compress(tar)


def unpack_archive(data: bytes, name: str) -> bytes:
    """Returns the one cubin in an archive. `name` is the file name of either the cubin or the archive."""
    expected = posixpath.basename(name).removesuffix(SUFFIX)
    members = _members(ByteRange.of_bytes(unzstd(data, MAX_IMAGE_BYTES + MIB)))
    first, second = next(members, None), next(members, None)
    if first is None:
        raise BadBinary(f"is an empty archive, and should hold {quoted(expected)}. {_REMEDY}")
    member, content = first
    if objection := _member_problem(member, expected, second[0] if second else None):
        raise BadBinary(f"holds {quoted(member.name)}{objection}. {_REMEDY}")
    return content.head(content.size)


def _member_problem(member: tarfile.TarInfo, expected: str, other: tarfile.TarInfo | None) -> str:
    """Returns what is wrong with the first member, worded to follow `holds "NAME"`, or "" if nothing is."""
    if member.issym() or member.islnk():
        return " as a link, where it should hold the cubin itself"
    if member.name.startswith("/") or ".." in member.name.split("/"):
        return ", which lies outside the archive's folder"
    if member.type not in (tarfile.REGTYPE, tarfile.AREGTYPE):
        return ", which is not a plain file"
    if other:
        return f" and {quoted(other.name)}, where it should hold one cubin"
    return "" if member.name.removeprefix("./") == expected else f", where it should hold {quoted(expected)}"


def unzstd(data: bytes, limit: int) -> bytes:
    """Unpacks all the zstd frames in `data`, to at most `limit` bytes. A frame need not state its size."""
    decompressor = zstandard.ZstdDecompressor()
    # A single frame that states its size unpacks twice as fast in one call. Any other data, including damaged data, is
    # unpacked step by step below.
    with suppress(zstandard.ZstdError):
        if 0 < zstandard.frame_content_size(data) <= limit:
            return decompressor.decompress(data, allow_extra_data=False)
    frame, pieces, size, offset = decompressor.decompressobj(), [], 0, 0
    try:
        while offset < len(data):
            if frame.eof:
                frame = decompressor.decompressobj()
            step = data[offset : offset + _STEP]
            pieces.append(frame.decompress(step))
            offset += len(step) - len(frame.unused_data)
            size += len(pieces[-1])
            if size > limit:
                check_size(size, MAX_IMAGE_BYTES, "its unpacked content")
                raise damaged("it unpacks to more than it states")
    except zstandard.ZstdError as error:
        raise damaged(f"zstd says {quoted(str(error).rpartition(': ')[2])}") from None
    if not frame.eof:
        raise cut_off("a zstd frame")
    return b"".join(pieces)


def _members(tar: ByteRange) -> Iterator[tuple[tarfile.TarInfo, ByteRange]]:
    # This does not use `tarfile.open`, because a crafted header can keep that busy for minutes.
    offset, long_name = 0, b""
    for _ in range(_MAX_HEADERS):
        if offset == tar.size or not any(block := tar.read(offset, _BLOCK, "a tar header")):
            if tar.read(offset, tar.size - offset, "the padding").strip(b"\0"):
                raise damaged("data follows the end of the tar file")
            return
        try:
            member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError:
            raise BadBinary(f"holds no tar file, or one with a damaged header. {_REMEDY}") from None
        if member.size < 0:
            raise damaged("a member's size is negative")
        check_size(member.size, MAX_IMAGE_BYTES, "its unpacked content")
        content = tar.part(offset + _BLOCK, member.size, "a member")
        offset += _BLOCK + member.size + -member.size % _BLOCK
        if member.type == tarfile.GNUTYPE_LONGNAME:
            long_name = content.head(MIB).rstrip(b"\0")
        elif member.type in _LONG_NAME_TYPES:
            long_name = [long_name, *_PAX_PATH.findall(content.head(MIB))][-1]
        else:
            member.name = long_name.decode(errors="surrogateescape") or member.name
            long_name = b""
            yield member, content
    raise damaged("it has too many tar headers")
