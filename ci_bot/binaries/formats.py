"""One file's images, whatever its format. The content decides what it is, and its name must agree."""

import re
from collections.abc import Iterator

from ci_bot.binaries import elf, fatbin, host
from ci_bot.binaries.archive import ZSTD_MAGIC, unpack_archive
from ci_bot.binaries.cubin import is_cubin, read_cubin
from ci_bot.binaries.limits import MAX_IMAGE_BYTES, BadBinary, check_expansion, check_size
from ci_bot.binaries.names import Label, archs_in_name, label_of, name_fits
from ci_bot.binaries.ptx import is_ptx, read_ptx
from ci_bot.binaries.window import Window
from ci_bot.errors import listed
from ci_bot.model.image import GpuImage

#: Enough to tell the formats apart, past the comments that PTX starts with.
HEAD_BYTES = 8192

_LFS_POINTER = re.compile(rb"(?:\xef\xbb\xbf)?version https://(?:git-lfs|hawser)\.github\.com/spec/")
#: What linkers take in place of a library or object: a script, a thin archive, LLVM bitcode.
_STAND_IN = re.compile(rb"!<thin>|BC\xc0\xde|[^\0]*?\b(?:INPUT|GROUP) ?\(")
_SKIPPABLE_ZSTD_FRAME = b"\x2a\x4d\x18"


def content_of(head: bytes) -> Label | None:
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
    if not head:
        raise BadBinary("is empty. Build or download it again.")
    if _LFS_POINTER.match(head):
        raise BadBinary(f"is a Git LFS pointer, not {what}. Run `git lfs pull`, or set `checkout: {{lfs: true}}`.")


def identify(head: bytes, path: str, *, required: bool = False) -> Label | None:
    """What to read the file as. None for one to pass over, unless a CUDA binary is `required`."""
    label, content = label_of(path), content_of(head)
    if label in (None, "a wheel") and not required:
        # Other data is kept under zstd too, and templates of PTX start as PTX does.
        return None if content in ("an archive", "PTX") else content
    refuse_placeholder(head, label or "a CUDA binary")
    if label is None and content in (None, "an archive"):
        raise BadBinary(
            "is not a CUDA binary. Name a cubin, PTX, a fatbin, a *.cubin.tar.zst archive, "
            "an object, a library, a program, a wheel or a folder."
        )
    # `nvcc -cubin -o x.o` is common, and PTX may start with more comment than the head holds.
    if label in (None, content) or (label, content) == ("a library or object", "a cubin"):
        return content
    if (label, content) == ("PTX", None):
        return label
    if label == "a library or object" and _STAND_IN.match(head):
        return None
    if content:
        raise BadBinary(f"is {content}, and its name says {label}. Rename it, or build it again.")
    raise BadBinary(f"is not {label}, as its name says: it starts with {head[:16]!r}. Build or download it again.")


def holds_fatbins(content: Label | None) -> bool:
    return content in ("a fatbin", "a library or object")


def read_single(window: Window, path: str, content: Label) -> tuple[GpuImage, bytes]:
    """The image of an archive, a cubin or PTX, and its bytes."""
    check_size(window.size, MAX_IMAGE_BYTES, "the file")
    data = window.head(window.size)
    if content == "an archive":
        data = unpack_archive(data, path)
        if not is_cubin(data):
            what = "a Git LFS pointer" if _LFS_POINTER.match(data) else content_of(data[:HEAD_BYTES]) or "other data"
            raise BadBinary(f"holds {what if data else 'an empty file'}, not a cubin. Pack the cubin again.")
    image = read_ptx(data, path) if content == "PTX" else read_cubin(data, path)
    if not name_fits(path, image.arch):
        named = listed(arch.sm for arch in archs_in_name(path))
        raise BadBinary(f"holds {image.arch_name} code, and its name says {named}. Rename it, or build it again.")
    return image, data


def read_fatbins(window: Window, path: str, span: range) -> Iterator[tuple[GpuImage, bytes]]:
    """The images of a fatbin, an object, a library or a program that start within `span` of the file."""
    unpacked = 0
    for fatbins in _fatbins(window):
        for packed in fatbin.packed_images(fatbins):
            check_expansion(unpacked := unpacked + packed.unpacked_size, window.size)
            if packed.payload.start - 1 in span:
                yield packed.read(path)


def _fatbins(window: Window) -> Iterator[Window]:
    head = window.head(HEAD_BYTES)
    if head.startswith(fatbin.MAGIC):
        yield window
    elif head.startswith(host.STATIC_LIBRARY_MAGIC):
        yield from host.fatbins_in_static_library(window)
    # CUDA has no 32-bit or big-endian hosts. A shorter head is a file that was cut off.
    elif elf.MAGIC_64.startswith(head[: len(elf.MAGIC_64)]):
        yield from host.fatbins_in_elf(window)
