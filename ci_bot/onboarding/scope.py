"""Decides the first matrix's `ignore` and `inputs`. They err on the wide side: a file too many only costs a build."""

import posixpath
import re
import shlex

from ci_bot import globs
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.text import BuildScripts

_PROSE = ("**/*.md", "**/*.rst", "README", "README.txt")
_MANUALS = ("doc", "docs")
_TESTS = ("test", "tests")
_BUILT = re.compile(r"(\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|cmake|in)|CMakeLists\.txt)$")
_EXCLUDED_PACKAGES = re.compile(r"exclude\s*=\s*[\[(][^\])]*|testpaths.*")


class InputScope:
    """Which files no job needs, and which of the rest each kind of target can do without."""

    def __init__(self, files: ProjectFiles, scripts: BuildScripts, builds: list[ProjectBuild]) -> None:
        self._files, self._scripts = files, scripts
        code = scripts.joined(path for build in builds for path in build.scripts)
        manuals = [folder for folder in _MANUALS if self._is_unused(folder, code)]
        prose = [pattern for pattern in _PROSE if pattern == _PROSE[0] or globs.select([pattern], files.paths)]
        #: The matrix's `ignore`.
        self.ignore = [*prose, *manuals]
        self._prose = globs.select(prose, files.own)

    def for_sources(self) -> list[str]:
        return ["**", "!**/*.py"] if any(path.endswith(".py") for path in self._files.paths) else ["**"]

    def for_build(self, build: ProjectBuild) -> list[str]:
        code = _EXCLUDED_PACKAGES.sub("", self._scripts.joined(build.scripts))
        return ["**", *(f"!{folder}" for folder in _TESTS if self._is_unused(folder, code))]

    def stand_in_lines(self, build: ProjectBuild) -> list[str]:
        """Returns lines for `setup` that make an empty file for each ignored one that the build opens.

        A setup.py often reads README.md for the package's description, and would fail without the file.
        """
        named = set(re.findall(r"[\w.-]+", self._scripts.joined(build.scripts)))
        folders = {"", *map(posixpath.dirname, build.scripts)}
        opened = [
            path
            for path in self._prose
            if posixpath.basename(path) in named
            and (posixpath.dirname(path) in folders or named.issuperset(path.split("/")))
        ]
        # A folder that holds only ignored files is not in the job's checkout.
        absent = sorted(set(map(posixpath.dirname, opened)) - folders)
        lines = [f"mkdir -p -- {shlex.join(absent)}"] if absent else []
        return [*lines, f"touch -- {shlex.join(opened)}   # the build opens what `ignore` hides"] if opened else []

    def _is_unused(self, folder: str, code: str) -> bool:
        """Whether the folder exists, holds nothing that is compiled, and is not named in these build scripts."""
        inside = [path for path in self._files.paths if path.startswith(f"{folder}/")]
        return bool(inside) and not any(map(_BUILT.search, inside)) and not re.search(rf"\b{folder}\b", code)
