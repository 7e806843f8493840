"""Calls NVRTC through ctypes, and is the server program that `nvrtc.py` sends compiles to.

NVRTC gets a process of its own because it can crash, and can ignore a request to stop. This file runs as a script and
imports only the standard library, so that it starts in a few milliseconds.

A request is one line of JSON. The server writes the cubin and the PTX into the folder that the request names. It then
prints the compiler's log, `ANSWER`, a JSON object with the status, and a NUL byte.
"""

import codecs
import ctypes
import json
import os
import resource
import sys
from pathlib import Path

ANSWER = b"\0answer "
CUBIN, PTX, TRACE = "out.cubin", "out.ptx", "trace.json"
_BUILT_IN_HEADER = "__nv_nvrtc_builtin_header.h"


def builtins_of(library: Path) -> list[Path]:
    """The libraries of built-in functions that belong to this NVRTC library."""
    return sorted(library.parent.glob("libnvrtc-builtins.so.*"))


def describe(library: Path) -> tuple[tuple[int, int], list[int]]:
    """The library's version, and the architectures that it can build as numbers, such as 90 for sm_90."""
    nvrtc = ctypes.CDLL(str(library))
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(numbers)
    return (major.value, minor.value), list(numbers)


def _compile(nvrtc: ctypes.CDLL, source: str, flags: list[str], instantiate: list[str], folder: Path) -> int:
    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    text = Path(source).read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\0" in text:
        # NVRTC would compile only what comes before the NUL, and report success.
        print("error: the file holds a NUL byte, as UTF-16 does. Save it as UTF-8.", flush=True)
        return 1
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, os.fsencode(source), 0, None, None)
    for name in instantiate:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    words = (ctypes.c_char_p * len(flags))(*map(os.fsencode, flags))
    status: int = nvrtc.nvrtcCompileProgram(program, len(flags), words)
    # Each phase of the compile may end its part of the log with a NUL.
    sys.stdout.buffer.write(fetch("ProgramLog").replace(b"\0", b""))
    if not status:
        (folder / CUBIN).write_bytes(fetch("CUBIN"))
        (folder / PTX).write_bytes(fetch("PTX").rstrip(b"\0"))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status


def _headers(trace: Path) -> list[str] | None:
    """The headers that the compile read, or None if the trace is missing or cannot be trusted.

    NVRTC has no `-M` flag, but its time trace has an event for each header. Every compile reads the built-in header, so
    a trace without that one is incomplete.
    """
    try:
        events = json.loads(os.fsdecode(trace.read_bytes()))["traceEvents"]
    except (OSError, ValueError):
        return None
    headers = {event["args"]["detail"] for event in events if event.get("name") == "Processing Header File"}
    return sorted(headers - {_BUILT_IN_HEADER}) if _BUILT_IN_HEADER in headers else None


def _serve(library: Path) -> None:
    # NVRTC opens its library of built-in functions by name alone. Load the right one first, or NVRTC could find another
    # toolkit's.
    for builtins in builtins_of(library):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        request = json.loads(line)
        folder = Path(request["folder"])
        answer: dict[str, object]
        try:
            os.chdir(request["root"])
            status = _compile(nvrtc, request["source"], request["flags"], request["instantiate"], folder)
            peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            answer = {"status": status, "headers": _headers(folder / TRACE), "peak_bytes": peak_bytes}
        except OSError as error:
            answer = {"os_error": [error.errno, error.strerror, error.filename]}
        sys.stdout.buffer.write(ANSWER + json.dumps(answer).encode() + b"\0")
        sys.stdout.flush()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
