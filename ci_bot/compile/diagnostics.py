"""Reads what the compilers print, to find the first error and each kernel's register spills."""

import os
import re
import signal
from pathlib import Path

from ci_bot.errors import quoted
from ci_bot.model.image import Problem
from ci_bot.model.recipe import CompilerName

#: The file name that NVRTC reports for an error in an `instantiate` name. `nvcc.py` makes nvcc report the same one.
INSTANTIATE_FILE = "__nv_name_map"
MAX_MESSAGE_CHARACTERS = 1000

_ERROR = re.compile(
    r"""^(?:
        (?P<path>\S.{0,4096}?) (?: \((?P<line>\d+)\) | :(?P<gcc_line>\d+)(?::\d+)? )
        :\ (?:\w+\ )?[Ee]rror(?:\ \#[\w-]+)?
      | (?P<tool>ptxas|nvcc|nvlink)\ (?:.*?,\ line\ \d+;\ )?(?:error|fatal)\ *
      | (?:[\w<>+-]+:\ )?(?:[\w-]+\ )?[Ee]rror(?:\ \#[\w-]+)?
    ):\ *(?P<message>.+)$""",
    re.MULTILINE | re.VERBOSE,
)
_NEXT_DIAGNOSTIC = re.compile(r"\n\n\S|\Z")
_INSTANTIATED_AT = re.compile(r" at line (\d+) of (.+)$", re.MULTILINE)
_INCLUDED_FROM = re.compile(r"^(?:In file included| +) from (.+?):(\d+)[,:]", re.MULTILINE)
_MISSING_HEADER = re.compile(r'(?:cannot|could not) open source file "(.+?)"|^(.+): No such file or directory')
_HOST_HEADER = re.compile(
    r"[a-z_]+|(sys|bits|linux|thrust)/.*|(assert|complex|ctype|errno|fcntl|fenv|float|inttypes|limits|locale|malloc|math"
    r"|memory|omp|pthread|signal|std[a-z]+|strings?|time|unistd|wchar)\.h"
)
_PTXAS_REPORT = re.compile(r"^(?:ptxas +(?:info +:|\.)|    \d+ bytes stack frame).*\n?", re.MULTILINE)
_SPILL_REPORT = re.compile(
    r"Compiling entry function '(.+?)'|Function properties for (.+)\n.*?(\d+) bytes spill stores(.*\n.*Compile time)?"
)
#: Newer releases of glibc declare functions that CUDA's headers declare too, and then no source compiles.
_GLIBC_CLASH = re.compile(r'exception specification is incompatible .*"(rsqrt|sinpi|cospi)f?"')
_GLIBC_TOO_NEW = (
    "this machine's glibc is too new for its nvcc. "
    'Set `toolkit: "13.2"` or a later release, or use an older system, such as Ubuntu 24.04.'
)
_USE_NVCC = "set `compiler: nvcc`"


def first_error(log: str, status: int, compiler: CompilerName, source: str, root: Path) -> Problem:
    """The first error in a failed compile's log, with a remedy where one is known.

    The problem points at a line of the repository if the log names one, and otherwise at the source as a whole. An
    error inside a toolkit header points at the line of the repository that led there.
    """
    error = _ERROR.search(log)
    if not error:
        return Problem(_describe_silent_failure(log, status, compiler), source, source=source)
    message = error["message"].strip()[:MAX_MESSAGE_CHARACTERS]
    if _GLIBC_CLASH.search(message):
        return Problem(_GLIBC_TOO_NEW, source, source=source)
    if error["tool"] in ("ptxas", "nvlink"):
        message = f"{error['tool']}: {message}"
    if remedy := _remedy(message, compiler):
        message = f"{message.rstrip('.')}. {remedy}"
    if not error["path"]:
        return Problem(message, source, source=source)
    if error["path"].endswith(INSTANTIATE_FILE):
        remedy = "Name a template kernel of this file, or map each source to its own list."
        return Problem(f"`instantiate`: {message}. {remedy}", source, source=source)
    line = int(error["line"] or error["gcc_line"])
    if path := _in_repository(error["path"], root):
        return Problem(message, path, line, source)
    message = f"in {os.path.normpath(error['path'])}:{line}: {message}"
    context = _NEXT_DIAGNOSTIC.split(log[error.end() :], 1)[0]
    callers = [(file, at) for at, file in _INSTANTIATED_AT.findall(context)] + _INCLUDED_FROM.findall(
        log[: error.start()]
    )
    for file, at in callers:
        if (path := _in_repository(file, root)) and not path.endswith(INSTANTIATE_FILE):
            return Problem(message, path, int(at), source)
    return Problem(message, source, source=source)


def is_the_machines_fault(problem: Problem) -> bool:
    return problem.message == _GLIBC_TOO_NEW or "No space left on device" in problem.message


def _in_repository(path: str, root: Path) -> str | None:
    """The path relative to `root`, or None if the file is not the project's own."""
    relative = os.path.relpath(root / path, root)
    # A virtual environment inside the working tree may hold the toolkit's headers, which are not the project's.
    return None if relative.startswith(("../", "<")) or "/site-packages/" in relative else relative


def _describe_silent_failure(log: str, status: int, compiler: CompilerName) -> str:
    """The message for a compiler that failed without printing an error that can be recognized."""
    name = "NVRTC" if compiler == "nvrtc" else "nvcc"
    # nvcc runs each phase in a shell and passes on the shell's status, which is 128 plus the number of a signal.
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return f"{name} was killed, most likely for lack of memory. Compile fewer files at once, or add memory."
    if number in signal.valid_signals():
        remedy = f"Simplify the code, or {_USE_NVCC}." if compiler == "nvrtc" else "Simplify the code."
        return f"{name} crashed ({signal.strsignal(number)}). {remedy}"
    last_line = log.strip().rpartition("\n")[2]
    return f"{name} failed with status {status}" + (
        f": {quoted(last_line, 300)}." if last_line else ", and said nothing."
    )


def missing_header(message: str) -> str | None:
    """The header's name, if the message says that a header was not found."""
    missing = _MISSING_HEADER.search(message)
    return missing and (missing[1] or missing[2])


def files_named(log: str) -> list[str]:
    """The files in which the log reports errors, and the files that included them."""
    return [error["path"] for error in _ERROR.finditer(log) if error["path"]] + [
        path for path, _ in _INCLUDED_FROM.findall(log)
    ]


def _remedy(message: str, compiler: CompilerName) -> str:
    header = missing_header(message)
    if compiler == "nvrtc":
        if header and _HOST_HEADER.fullmatch(header):
            return f"NVRTC has no host headers: guard the include with `#ifndef __CUDACC_RTC__`, or {_USE_NVCC}."
        if header:
            return f"Add its folder to `include`. If it is the system's, {_USE_NVCC}: NVRTC has no host headers."
        if "JIT mode" in message:
            return f"NVRTC takes no host code: guard it with `#ifndef __CUDACC_RTC__`, or {_USE_NVCC}."
        if "unrecognized option" in message:
            return f"NVRTC takes fewer flags than nvcc: remove it from `flags`, or {_USE_NVCC}."
    return "Add its folder to `include`, and check that `inputs` covers it." if header and "." in header else ""


def without_ptxas_report(log: str) -> str:
    return _PTXAS_REPORT.sub("", log).strip()


def ptxas_report(log: str) -> str:
    """The lines of the log that `ptxas -v` printed about registers and memory."""
    return "".join(_PTXAS_REPORT.findall(log))


def spill_bytes(log: str) -> dict[str, int]:
    """The bytes of spill stores of each kernel, including those of functions that ptxas compiled as part of it.

    Under `-rdc`, ptxas compiles a function separately and reports a compile time for it. The log does not say which
    kernels call such a function, so its spills are left out.
    """
    spills: dict[str, int] = {}
    kernel = ""
    for entry, function, stores, by_itself in _SPILL_REPORT.findall(log):
        if entry:
            kernel = entry
        elif function == kernel or (kernel in spills and not by_itself):
            spills[kernel] = spills.get(kernel, 0) + int(stores)
    return spills
