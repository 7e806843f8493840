"""Finds the lines of build scripts that override the architectures that a job asks for."""

import re
from collections.abc import Iterator, Mapping

from ci_bot.errors import listed
from ci_bot.model.image import Problem
from ci_bot.onboarding.scripts.arch_words import ARCH_FLAG
from ci_bot.onboarding.scripts.cmake import CMakeCall, cmake_calls
from ci_bot.onboarding.scripts.text import BuildScripts, is_cmake, is_makefile

_SET_IN_SHELL = re.compile(
    r"(?<![\w{])(?:-D ?)?(TORCH_CUDA_ARCH_LIST|CUDAARCHS|CMAKE_CUDA_ARCHITECTURES)\S*?\s*[:+]?=(.*)"
)
_SET_IN_PYTHON = re.compile(
    r"""(?:environ\[|putenv\()["'](TORCH_CUDA_ARCH_LIST|CUDAARCHS)["'](?:\]\s*\+?=(?!=)|,)(.*)"""
)
_JOBS_VARIABLE = re.compile(r"TORCH_CUDA_ARCH_LIST|CUDAARCHS|CI_BOT_(SM|ARCH)")
_APPENDS = re.compile(r"[;\s]\d+\.?\d")
#: An assignment that comes within this many lines of a test of the job's variable is taken for a default.
_GUARD_LINES = 6


def override_warnings(scripts: BuildScripts, remedies: Mapping[str, str]) -> Iterator[Problem]:
    """Yields a warning for each script and each way in which it fixes its architectures.

    `remedies` says, by a script's path, what the new matrix does about that script's flags.
    """
    for path, code in scripts.code.items():
        flags = [number for number, line in enumerate(code.split("\n"), 1) if ARCH_FLAG.search(line)]
        ignored = "so this build ignores the matrix. Take them from TORCH_CUDA_ARCH_LIST, which every job sets."
        yield from _warning(path, flags, "-gencode flags are hard-coded", remedies.get(path, ignored))
        if is_cmake(path):
            lines = [call.line for call in cmake_overrides(code)]
            ignored = "so this build ignores the matrix. Set it only `if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)`."
            yield from _warning(path, lines, "CUDA_ARCHITECTURES is hard-coded", remedies.get(path, ignored))
        elif is_makefile(path) or path.endswith((".py", ".sh", ".bash")):
            # A Dockerfile or a workflow sets its variables before the job does, so it overrides nothing.
            ignored = "so a job that runs this script does not build its own list. Set it only if it is empty."
            yield from _warning(
                path, list(assignments_of_the_list(path, code)), "the arch list is overwritten", ignored
            )


def cmake_overrides(code: str) -> Iterator[CMakeCall]:
    """Yields the calls that set CMake's architectures to something that the command line cannot change."""
    calls = cmake_calls(code)
    open_to_user = {"CMAKE_CUDA_ARCHITECTURES"}
    assigned = set()
    for call in calls:
        variable, values = call.assignment or ("", ())
        if not variable and "CUDA_ARCHITECTURES" in call.arguments and call.name.startswith("set_"):
            values = call.arguments[call.arguments.index("CUDA_ARCHITECTURES") + 1 :][:1]
        elif variable != "CMAKE_CUDA_ARCHITECTURES":
            assigned.add(variable)
            if call.yields_to_user(variable) or open_to_user & set(re.findall(r"\w+", " ".join(values))):
                open_to_user.add(variable)
            continue
        used = set(re.findall(r"\$(?:ENV)?\{(\w+)\}", " ".join(values)))
        is_default = call.yields_to_user("CMAKE_CUDA_ARCHITECTURES") or re.search(
            r"CUDA_?ARCH", " ".join(call.conditions)
        )
        if values and not is_default and used <= assigned - open_to_user:
            yield call


def assignments_of_the_list(path: str, code: str) -> Iterator[int]:
    """Yields the lines that set the job's own variables, whatever value the job gave them."""
    lines = code.split("\n")
    for index, line in enumerate(lines):
        found = (_SET_IN_PYTHON if path.endswith(".py") else _SET_IN_SHELL).search(line)
        if not found or "?=" in line or re.search(r"\b(echo|if)\b", line[: found.start()]):
            continue
        keeps_value = _JOBS_VARIABLE.search(found[2]) and (":-" in found[2] or not _APPENDS.search(found[2]))
        before = lines[max(0, index - _GUARD_LINES) : index]
        is_guarded = any(re.match(r"\s*(el)?if", each) and found[1] in each for each in before)
        if not keeps_value and not is_guarded:
            yield index + 1


def _warning(path: str, lines: list[int], what: str, effect: str) -> Iterator[Problem]:
    if lines:
        also = f" (also at {listed((f'{path}:{number}' for number in lines[1:]), 3)})" if lines[1:] else ""
        yield Problem(f"{what}{also}, {effect}", path, lines[0])
