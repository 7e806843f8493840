"""Makes mangled C++ names readable, and removes the parts of them that depend on the source file's path."""

import logging
import re
import subprocess
import sys
from collections.abc import Iterable

_log = logging.getLogger(__name__)

_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_")
#: Matches the start of a namespace that nvcc names after the source file. It has the length of the whole identifier, a
#: hash of the source's path, and the length of the source's file name.
_PER_FILE_NAMESPACE = re.compile(r"(\d{2,3})((?:_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}_(\d{1,3})_)")
_MANGLED = re.compile(r"_Z[\w$.]{1,4096}", re.ASCII)

# A crafted name can crash the C++ runtime's demangler, or keep it busy for ever. So the demangler runs as this script,
# in a process of its own.
_DEMANGLER = """
import ctypes, resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
demangle.restype = ctypes.c_char_p
for name in sys.stdin.buffer.read().split():
    signal.setitimer(signal.ITIMER_PROF, 0.2)
    print((demangle(name, None, None, None) or name)[:4096].decode(), flush=True)
"""
_MAX_CRASHES = 5


def stable_name(name: str) -> str:
    """Returns a name for a static or anonymous symbol that does not depend on its source file's name or folder."""
    if prefix := _STATIC_PREFIX.match(name):
        name = name[prefix.end() + int(prefix[1]) + 1 :]
    pieces, position = [], 0
    while match := _PER_FILE_NAMESPACE.search(name, position):
        # If three digits matched, the first may belong to the identifier before, as the 2 of `v2` does.
        digits = 2 if int(match[1][-2:]) >= len(match[2]) + int(match[3]) else len(match[1])
        replacement = "12_GLOBAL__N_1" if match[2].startswith("_G") else "9_INTERNAL"
        pieces += [name[position : match.end(1) - digits], replacement]
        position = match.end(1) + int(match[1][-digits:])
    return "".join(pieces) + name[position:]


def demangle(names: Iterable[str]) -> dict[str, str]:
    """Maps each name to its readable form. A name that is not C++, or that cannot be demangled, maps to itself."""
    stable = {name: stable_name(name) for name in names}
    waiting = sorted(filter(_MANGLED.fullmatch, set(stable.values())))
    readable: dict[str, str] = {}
    for _ in range(_MAX_CRASHES):
        if not waiting:
            break
        _log.debug("Starting a process to demangle %d names.", len(waiting))
        command = [sys.executable, "-I", "-S", "-c", _DEMANGLER]
        done = subprocess.run(command, input="\n".join(waiting), capture_output=True, text=True, check=False)
        lines = done.stdout.splitlines()
        readable.update(zip(waiting, lines, strict=False))
        # If the process died, the first name without an answer killed it. The next process starts after that name.
        waiting = waiting[len(lines) + 1 :]
    return {name: readable.get(plain, name) for name, plain in stable.items()}
