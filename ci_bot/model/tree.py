"""The files of one commit, without their content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ci_bot import globs

#: The modes that git gives a plain file, a symbolic link and a submodule.
FILE_MODE, LINK_MODE, SUBMODULE_MODE = "100644", "120000", "160000"


@dataclass(frozen=True)
class Tree:
    """The list of the files in one commit, with git's id of each file's content."""

    #: Maps the path of each file and submodule to "MODE OBJECT-ID", as `git ls-tree` gives them.
    entries: Mapping[str, str]
    _selections: dict[tuple[str, ...], list[str]] = field(default_factory=dict, compare=False)

    def select(self, patterns: Sequence[str]) -> Sequence[str]:
        """The paths that the patterns match, sorted. The answer is cached, because targets often share patterns."""
        key = tuple(patterns)
        if key not in self._selections:
            self._selections[key] = globs.select(patterns, self.paths)
        return self._selections[key]

    def has_under(self, prefix: str) -> bool:
        """Whether any path starts with `prefix`."""
        return globs.any_starts_with(prefix, self.paths)

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.entries)

    @cached_property
    def submodules(self) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.startswith(SUBMODULE_MODE))

    @cached_property
    def links(self) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.startswith(LINK_MODE))

    @cached_property
    def attribute_files(self) -> list[str]:
        return [path for path in self.paths if path == ".gitattributes" or path.endswith("/.gitattributes")]
