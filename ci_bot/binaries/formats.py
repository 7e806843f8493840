"""Tells which format a file has, and reads its images with the reader for that format.

The file's content decides what it is. If its name says something else, that is a problem.
"""

import re
from collections.abc import Iterator

from ci_bot.binaries import elf, fatbin, host
from ci_bot.binaries.archive import ZSTD_MAGIC, unpack_archive
from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.cubin import is_cubin, read_cubin
from ci_bot.binaries.limits import MAX_IMAGE_BYTES, BadBinary, check_expansion, check_size
from ci_bot.binaries.names import BinaryKind, archs_in_name, kind_by_name, name_fits
from ci_bot.binaries.ptx import is_ptx, read_ptx
from ci_bot.errors import listed
from ci_bot.model.image import GpuImage

#: A file's head is this many bytes from its start. That is enough to tell the formats apart, even after the comments
#: that PTX starts with.
HEAD_BYTES = 8192

_LFS_POINTER = re.compile(rb"(?:\xef\xbb\xbf)?version https://(?:git-lfs|hawser)\.github\.com/spec/")
#: Matches what a linker accepts in place of a library or object: a thin archive, LLVM bitcode or a linker script.
_LINKER_INPUT = re.compile(rb"!<thin>|BC\xc0\xde|[^\0]*?\b(?:INPUT|GROUP) ?\(")
_SKIPPABLE_ZSTD_FRAME = b"\x2a\x4d\x18"


def kind_by_content(head: bytes) -> BinaryKind | None:
    if is_cubin(head):
        return "a cubin"
    if head.startswith((elf.MAGIC, host.STATIC_LIBRARY_MAGIC)):
        return "a library or object"
    if head.startswith(fatbin.MAGIC):
        return "a fatbin"
    if head.startswith(ZSTD_MAGIC) or head[1:4] == _SKIPPABLE_ZSTD_FRAME:
        return "an archive"
    return "PTX" if is_ptx(head) else None


def refuse_placeholder(head: bytes, what: str) -> None:
    """Raises BadBinary if the file is empty or is a Git LFS pointer. `what` says what the file should have been."""
    if not head:
        raise BadBinary("is empty. Build or download it again.")
    if _LFS_POINTER.match(head):
        raise BadBinary(f"is a Git LFS pointer, not {what}. Run `git lfs pull`, or set `checkout: {{lfs: true}}`.")


def identify(head: bytes, path: str, *, required: bool = False) -> BinaryKind | None:
    """Returns the format to read the file as, or None if the file should be passed over.

    Raises BadBinary if the name and the content disagree, or if the file is `required` to be a CUDA binary and is not.
    """
    named, content = kind_by_name(path), kind_by_content(head)
    if named in (None, "a wheel") and not required:
        # An archive or PTX counts only if its name says so. Other data is compressed with zstd too, and a template for
        # PTX starts just as PTX does.
        return None if content in ("an archive", "PTX") else content
    refuse_placeholder(head, named or "a CUDA binary")
    if named is None and content in (None, "an archive"):
        raise BadBinary(
            "is not a CUDA binary. Name a cubin, PTX, a fatbin, a *.cubin.tar.zst archive, "
            "an object, a library, a program, a wheel or a folder."
        )
    # A cubin with the name of an object is accepted, because `nvcc -cubin -o x.o` is common.
    if named in (None, content) or (named, content) == ("a library or object", "a cubin"):
        return content
    # PTX may start with more comment than the head holds.
    if (named, content) == ("PTX", None):
        return named
    if named == "a library or object" and _LINKER_INPUT.match(head):
        return None
    if content:
        raise BadBinary(f"is {content}, and its name says {named}. Rename it, or build it again.")
    raise BadBinary(f"is not {named}, as its name says: it starts with {head[:16]!r}. Build or download it again.")


def holds_fatbins(content: BinaryKind | None) -> bool:
    return content in ("a fatbin", "a library or object")


def read_single_image(byte_range: ByteRange, path: str, content: BinaryKind) -> tuple[GpuImage, bytes]:
    """Reads a file that holds one image: an archive, a cubin or PTX. Returns the image and its bytes."""
    check_size(byte_range.size, MAX_IMAGE_BYTES, "the file")
    data = byte_range.head(byte_range.size)
    if content == "an archive":
        data = unpack_archive(data, path)
        if not is_cubin(data):
            what = (
                "a Git LFS pointer" if _LFS_POINTER.match(data) else kind_by_content(data[:HEAD_BYTES]) or "other data"
            )
            raise BadBinary(f"holds {what if data else 'an empty file'}, not a cubin. Pack the cubin again.")
    image = read_ptx(data, path) if content == "PTX" else read_cubin(data, path)
    if not name_fits(path, image.arch):
        in_name = listed(arch.sm for arch in archs_in_name(path))
        raise BadBinary(f"holds {image.arch_name} code, and its name says {in_name}. Rename it, or build it again.")
    return image, data


def read_fatbins(byte_range: ByteRange, path: str, span: range) -> Iterator[tuple[GpuImage, bytes]]:
    """Yields each image of a fatbin, an object, a library or a program, with the image's bytes.

    Only the images that start within `span` of the file are read, so that several processes can share a large file.
    """
    unpacked = 0
    for fatbins in _fatbins(byte_range):
        for packed in fatbin.fatbin_entries(fatbins):
            check_expansion(unpacked := unpacked + packed.unpacked_size, byte_range.size)
            if packed.payload.start - 1 in span:
                yield packed.read(path)


def _fatbins(byte_range: ByteRange) -> Iterator[ByteRange]:
    head = byte_range.head(HEAD_BYTES)
    if head.startswith(fatbin.MAGIC):
        yield byte_range
    elif head.startswith(host.STATIC_LIBRARY_MAGIC):
        yield from host.fatbins_in_static_library(byte_range)
    # Other kinds of ELF are passed over, because CUDA has no 32-bit or big-endian hosts. A head that is shorter than
    # the magic number does match, so that the file is reported as cut off.
    elif elf.MAGIC_64.startswith(head[: len(elf.MAGIC_64)]):
        yield from host.fatbins_in_elf(byte_range)
