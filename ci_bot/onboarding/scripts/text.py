"""Lists a project's build scripts, and gives their text without comments."""

import posixpath
import re
from collections.abc import Iterable

from ci_bot.onboarding.files import ProjectFiles

_MAKEFILE = re.compile(r"(^|/)((GNU)?[Mm]akefile(\.(?!am$|in$|md$)[^/]*)?|[^/]*\.mk)$")
_OTHER_SCRIPT = re.compile(
    r"(^|/)(setup\.py|pyproject\.toml|CMakePresets\.json|[^/]*[Dd]ockerfile[^/]*|[^/]*\.(sh|bash))$"
    r"|^\.github/workflows/(?!ci-bot)[^/]*\.ya?ml$"
)
#: These tools also take -arch, but they build nothing, so their lines are ignored.
_INSPECTS = re.compile(r"\b(cuobjdump|nvdisasm)\b")
_STANDARD = re.compile(r"(?:-std[= ]c\+\+|CMAKE_(?:CUDA|CXX)_STANDARD\s+|(?:cxx|cuda)_std_)(\d\d)\b")
#: Flags that change what compiles, or what it compiles to, and that are safe to give every source.
_FLAGS = {
    "--expt-relaxed-constexpr": re.compile(r"-expt-relaxed-constexpr"),
    "--extended-lambda": re.compile(r"-extended-lambda"),
    "--use_fast_math": re.compile(r"-use_fast_math"),
}


class BuildScripts:
    """A project's setup.py, CMake files, makefiles, Dockerfiles, shell scripts and workflows, read as text."""

    def __init__(self, files: ProjectFiles) -> None:
        found = (path for path in files.own if is_cmake(path) or is_makefile(path) or _OTHER_SCRIPT.search(path))
        #: Each script's text, with those nearest the root first. Comments are gone, and every line keeps its number.
        self.code = {
            path: "\n".join("" if _INSPECTS.search(line) else line for _, line in files.code_lines(path))
            for path in sorted(found, key=lambda path: (path.count("/"), path))
        }

    def named(self, name: str) -> list[str]:
        return [path for path in self.code if posixpath.basename(path) == name]

    def joined(self, paths: Iterable[str]) -> str:
        return "\n".join(self.code.get(path, "") for path in paths)

    def flags(self) -> list[str]:
        code = self.joined(self.code)
        # Only the first mention of the C++ standard counts, because later ones are mostly for other platforms. An older
        # standard needs no flag: nvcc's default, C++17, compiles such code too.
        standard = _STANDARD.search(code)
        newer = ["-std=c++20"] if standard and standard[1].startswith("2") else []
        return [flag for flag, pattern in _FLAGS.items() if pattern.search(code)] + newer


def is_cmake(path: str) -> bool:
    return path.endswith(("CMakeLists.txt", ".cmake"))


def is_makefile(path: str) -> bool:
    return _MAKEFILE.search(path) is not None


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
