"""Lists and reads the files of the project that `init` writes a matrix for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from ci_bot import globs
from ci_bot.git import Repository

#: Only this much of a file is read. It is enough for any header or build script that a person wrote.
MAX_BYTES_READ = 4 << 20

_VENDORED = re.compile(r"(^|/)(3rd_?party|third[_-]?party|extern(al)?|vendor|site-packages|CMakeFiles)/", re.IGNORECASE)
_BESIDE_THE_PRODUCT = re.compile(
    r"(^|/)(tests?|testing|unit_?tests?|examples?|samples?|demos?|bench(marks?)?|docs?|experimental|tutorials?)/",
    re.IGNORECASE,
)
_CMAKE_BLOCK_COMMENT = re.compile(r"(?<!\S)#\[(=*)\[.*?(?:\]\1\]|\Z)", re.DOTALL)


def is_beside_the_product(path: str) -> bool:
    """Whether the file is in a folder of tests, examples or the like."""
    return _BESIDE_THE_PRODUCT.search(path) is not None


class ProjectFiles:
    """The files of the working tree that git does not ignore, including untracked ones.

    This lists fewer files than `WorkingTree` gives a job. It leaves out links to nothing, which cannot be read. It also
    leaves out the untracked files of submodules, and untracked repositories inside this one, which no checkout on
    GitHub will have.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.root = repository.root
        listed = set(repository.list_files("--cached", "--others", "--exclude-standard"))
        listed.update(repository.list_files("--recurse-submodules"))
        folders = (path for path in set(repository.list_files()) if (self.root / path).is_dir())
        self.submodules = sorted(path for path in folders if not (self.root / path).is_symlink())
        #: The sorted paths, including the tracked files of submodules that are checked out.
        self.paths = sorted(path for path in listed if (self.root / path).is_file())
        self._known = set(self.paths)

    def __contains__(self, path: str) -> bool:
        return path in self._known

    @cached_property
    def own(self) -> list[str]:
        """The paths without other projects' code, which is in submodules and in folders such as `third_party`."""
        return [path for path in self.paths if not self.is_vendored(path)]

    def is_vendored(self, path: str) -> bool:
        return self.is_in_submodule(path) or _VENDORED.search(path) is not None

    def is_in_submodule(self, path: str) -> bool:
        return any(path.startswith(f"{submodule}/") for submodule in self.submodules)

    def own_under(self, folder: str) -> list[str]:
        return [path for path in self.own if path.startswith(posixpath.join(folder, ""))]

    @property
    def absent_submodules(self) -> list[str]:
        return [folder for folder in self.submodules if not globs.any_starts_with(f"{folder}/", self.paths)]

    def ending_in(self, tail: str) -> list[str]:
        """Returns the paths that end in `tail`. `lib/a.h` finds `include/lib/a.h`, but not `mylib/a.h`."""
        return [path for path in self._by_name.get(posixpath.basename(tail), ()) if f"/{path}".endswith(f"/{tail}")]

    def text(self, path: str) -> str:
        with (self.root / path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_BYTES_READ)

    def code_lines(self, path: str) -> Iterator[tuple[int, str]]:
        """Yields the number and the text of each line of a script, without its `#` comment."""
        text = self.text(path)
        if path.endswith(("CMakeLists.txt", ".cmake")):
            text = _CMAKE_BLOCK_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        for number, line in enumerate(text.split("\n"), 1):
            yield number, re.split(r"(?:^|\s)#", line, maxsplit=1)[0]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.paths:
            by_name[posixpath.basename(path)].append(path)
        return by_name
