"""Reads a project's build scripts, without running them, for its architectures, its flags and its build command."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from ci_bot.errors import InputError, listed
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.image import Problem
from ci_bot.onboarding.files import ProjectFiles

_SCRIPT = re.compile(
    r"(^|/)(setup\.py|pyproject\.toml|CMakeLists\.txt|(GNU)?[Mm]akefile|[^/]*[Dd]ockerfile[^/]*|[^/]*\.(cmake|mk|sh))$"
    r"|^\.github/workflows/[^/]*\.ya?ml$"
)
_TORCH_LIST = re.compile(r"TORCH_CUDA_ARCH_LIST(?::-)?", re.IGNORECASE)
_CMAKE_LIST = re.compile(r"CUDAARCHS|CUDA_ARCHITECTURES(?::STRING)?")
_CMAKE_SET = re.compile(r"\bset\s*\(\s*(\w+)\s+([^()$]+)\)", re.IGNORECASE)
_CMAKE_CUDA = re.compile(r"\b(project|enable_language|find_package)\s*\([^()]*\bCUDA\b", re.IGNORECASE)
_FIXED_FLAG = re.compile(r"""\b(arch|gpu-architecture)[="', ]+(sm|compute)_\d""")
_FIXED_SM = re.compile(r"""\b(?:code=\S{0,30}?|(?:arch|gpu-architecture)[="', ]+)sm_(\d+[af]?)\b""")
#: These tools also take -arch, but they build nothing, so their lines are ignored.
_INSPECTS = re.compile(r"\b(cuobjdump|nvdisasm)\b")
_STANDARD = re.compile(r"(?:-std[= ]c\+\+|CMAKE_(?:CUDA|CXX)_STANDARD\s+|(?:cxx|cuda)_std_)(\d\d)\b")
#: Flags that change what compiles, or what it compiles to, and that are safe to give every source.
_FLAGS = {
    "--expt-relaxed-constexpr": re.compile(r"-expt-relaxed-constexpr"),
    "--extended-lambda": re.compile(r"-extended-lambda"),
    "--use_fast_math": re.compile(r"-use_fast_math"),
}
# Matches a variable such as FLASH_ATTENTION_FORCE_BUILD. Unless it is set, such a setup.py downloads a released wheel,
# and the job would pass without building anything.
_FORCE_BUILD = re.compile(r"""["'](\w*FORCE_BUILD)["'][^\n]*?(?:==\s*["'](\w+)["'])?\s*$""", re.MULTILINE)


@dataclass(frozen=True)
class ArchListInScript:
    """An arch list that a build script gives, and the place where it does."""

    archs: tuple[Arch, ...]
    path: str
    line: int


@dataclass(frozen=True)
class ProjectBuild:
    """A target that runs the project's own build, with pip or CMake."""

    name: str
    #: The target's keys in the matrix.
    keys: dict[str, object]
    #: What a runner needs for this build, worded for a message.
    tools: str


class BuildScripts:
    """A project's setup.py, CMake files, makefiles, Dockerfiles, shell scripts and workflows, read as text."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        nearest_root = sorted(filter(_SCRIPT.search, files.own), key=lambda path: (path.count("/"), path))
        self._lines = {
            path: [(number, line) for number, line in files.code_lines(path) if not _INSPECTS.search(line)]
            for path in nearest_root
        }

    def arch_hint(self) -> ArchListInScript | None:
        """Returns the first arch list that a script sets or, failing that, the architectures in its nvcc flags."""
        named = (
            hint
            for variable in (_TORCH_LIST, _CMAKE_LIST)
            for path in self._lines
            for hint in self._lists(path, variable)
        )
        return next(itertools.chain(named, filter(None, map(self._flagged_archs, self._lines))), None)

    def flags(self) -> list[str]:
        code = "\n".join(map(self._code, self._lines))
        # Only the first mention of the C++ standard counts, because later ones are mostly for other platforms. An older
        # standard needs no flag: nvcc's default, C++17, compiles such code too.
        standard = _STANDARD.search(code)
        newer = ["-std=c++20"] if standard and standard[1].startswith("2") else []
        return [flag for flag, pattern in _FLAGS.items() if pattern.search(code)] + newer

    def hard_coded(self) -> Iterator[Problem]:
        """Yields a warning for each script that fixes its architectures, and so ignores those that a job asks for."""
        for path, lines in self._lines.items():
            places = [number for number, line in lines if _FIXED_FLAG.search(line)]
            what, variable = "-gencode flags are", "TORCH_CUDA_ARCH_LIST, which every job sets"
            if (
                not places
                and _is_cmake(path)
                and not re.search(r"if\s*\(.*CUDA_?ARCH", self._code(path), re.IGNORECASE)
            ):
                places = [hint.line for hint in self._lists(path, _CMAKE_LIST)]
                what, variable = "CUDA_ARCHITECTURES is", "CUDAARCHS"
            if places:
                also = f" (also at {listed(f'{path}:{number}' for number in places[1:])})" if places[1:] else ""
                message = f"{what} hard-coded{also}, so this build ignores the matrix. Take them from {variable}."
                yield Problem(message, path, places[0])

    def own_build(self) -> ProjectBuild | None:
        return self._wheel() or self._cmake()

    def _wheel(self) -> ProjectBuild | None:
        path = next(
            (path for path in self._lines if posixpath.basename(path) == "setup.py" and self._has_cuda(path)), ""
        )
        if not path:
            return None
        # The folder starts with `.`, because pip would take a bare name for a package to download.
        folder = shlex.quote(posixpath.dirname(f"./{path}"))
        keys: dict[str, object] = {
            "command": f"python3 -m pip wheel {folder} --no-build-isolation --no-deps -w dist",
            "outputs": ["dist/*.whl"],
        }
        if env := {name: value or "1" for name, value in _FORCE_BUILD.findall(self._code(path))}:
            keys["env"] = env
        torch = "PyTorch, " if "torch" in self._code(path) else ""
        return ProjectBuild(
            "wheel",
            keys,
            f"nvcc on the PATH, and a python3 with {torch}pip, setuptools and whatever else {path} imports",
        )

    def _cmake(self) -> ProjectBuild | None:
        scripts = [path for path in self._lines if _is_cmake(path)]
        top = next((path for path in scripts if posixpath.basename(path) == "CMakeLists.txt"), None)
        if top is None or not any(_CMAKE_CUDA.search(self._code(path)) for path in scripts):
            return None
        folder = shlex.quote(posixpath.dirname(top) or ".")
        command = (
            f'cmake -S {folder} -B out/ci -DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS" && cmake --build out/ci -j "$(nproc)"'
        )
        return ProjectBuild(
            "cmake",
            {"command": command, "outputs": ["out/ci/**/*.cu.o"]},
            "CMake, nvcc on the PATH, and the project's libraries",
        )

    def _has_cuda(self, path: str) -> bool:
        return re.search(r"""CUDAExtension|nvcc|\.cu["']""", self._code(path)) is not None

    def _code(self, path: str) -> str:
        return "\n".join(line for _, line in self._lines[path])

    def _lists(self, path: str, variable: re.Pattern[str]) -> Iterator[ArchListInScript]:
        """Yields each arch list that the script assigns to `variable`."""
        values = dict(_CMAKE_SET.findall(self._code(path))) if _is_cmake(path) else {}
        for number, line in self._lines[path]:
            for rest in variable.split(line)[1:]:
                filled = re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], match[0]), rest)
                words = re.findall(r"[\w.+$-]+", filled)
                if archs := _archs(list(itertools.takewhile(lambda word: _archs([word]), words))):
                    yield ArchListInScript(archs, path, number)

    def _flagged_archs(self, path: str) -> ArchListInScript | None:
        named = [
            (number, word) for number, line in self._lines[path] for word in _FIXED_SM.findall(line) if _archs([word])
        ]
        return ArchListInScript(_archs([word for _, word in named]), path, named[0][0]) if named else None


def _is_cmake(path: str) -> bool:
    return path.endswith(("CMakeLists.txt", ".cmake"))


def _archs(words: list[str]) -> tuple[Arch, ...]:
    try:
        return parse_arch_list(";".join(dict.fromkeys(words)))
    except InputError:
        return ()
