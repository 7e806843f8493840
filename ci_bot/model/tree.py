"""The files of one commit, without their content."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Tree:
    #: Each file's and submodule's path, and "MODE OBJECT-ID".
    entries: Mapping[str, str]

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.entries)

    @cached_property
    def submodules(self) -> list[str]:
        return [path for path in self.paths if self.entries[path].startswith(_SUBMODULE_MODE)]

    @cached_property
    def attribute_files(self) -> list[str]:
        return [path for path in self.paths if path == ".gitattributes" or path.endswith("/.gitattributes")]
