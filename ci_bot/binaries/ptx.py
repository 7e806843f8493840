"""Reads a PTX text's architecture and the names of its kernels.

It gives no registers or other resources, because those are not decided until the PTX is assembled.
"""

import re

from ci_bot.binaries.limits import BadBinary, cut_off
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Kernel

_COMMENT = rb"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%s)*+\.version\s" % _COMMENT, re.DOTALL)
_COMMENT_OR_STRING = re.compile(rb'%s|"[^"\n]*+"?' % _COMMENT, re.DOTALL)
_TARGET = re.compile(rb"\.target\s[\w\s,]{0,80}?\b(?:sm|compute)_(\d{2,3})([af]?)\b")
#: Matches a kernel's name and the character that ends its signature: `{` for a definition, `;` for a declaration.
_ENTRY = re.compile(rb"\.entry\s++([\w$%]++)[^{;]*+(.?)")
_MAX_KERNELS = 1_000_000


def is_ptx(head: bytes) -> bool:
    return _START.match(head) is not None


def read_ptx(data: bytes, path: str) -> GpuImage:
    code = _COMMENT_OR_STRING.sub(b"", data) if is_ptx(data) else b""
    target = _TARGET.search(code)
    if not target:
        raise BadBinary("is not PTX: it does not start with .version and .target. Build it again, with `nvcc -ptx`.")
    if code.count(b".entry") > _MAX_KERNELS:
        raise BadBinary(f"is too large: it is past the limit of {_MAX_KERNELS:,} kernels. Split it into smaller ones.")
    entries = _ENTRY.findall(code)
    if code.count(b"{") != code.count(b"}") or (entries and not entries[-1][1]):
        raise cut_off("a function")
    kernels = tuple(Kernel(name.decode()) for name, follower in entries if follower == b"{")
    return GpuImage(path, "ptx", Arch(int(target[1]), target[2].decode()), kernels)
