"""Puts sources into as few targets as can compile them."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ci_bot.model.arch import Arch
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.sources import Source


@dataclass
class Group:
    archs: tuple[Arch, ...]
    sources: list[Source] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    _file_names: set[str] = field(default_factory=set)
    #: Each header's name, and the folder that must supply it; "" for the system's.
    _headers: dict[str, str] = field(default_factory=dict)

    def take(self, source: Source, files: ProjectFiles) -> bool:
        """Adds the source, unless two archives would share a name or a header would come from the wrong folder."""
        headers = dict.fromkeys(source.outside, "") | source.searched
        include = list(dict.fromkeys([*self.include, *source.include]))
        if self.sources and (
            posixpath.basename(source.path) in self._file_names
            or any(self._headers.get(name, folder) != folder for name, folder in headers.items())
            or not _supplies(include, headers | (self._headers if include != self.include else {}), files)
        ):
            return False
        self.sources.append(source)
        self.include = include
        self._file_names.add(posixpath.basename(source.path))
        self._headers |= headers
        return True


def _supplies(include: Sequence[str], headers: Mapping[str, str], files: ProjectFiles) -> bool:
    def first_holding(name: str) -> str:
        return next((folder for folder in include if posixpath.normpath(f"{folder}/{name}") in files), "")

    return all(first_holding(name) == folder for name, folder in headers.items())


def group_sources(sources: Sequence[tuple[Source, tuple[Arch, ...]]], files: ProjectFiles) -> list[Group]:
    """Each source comes with the architectures that it compiles for. The largest group is first."""
    groups: list[Group] = []
    for source, archs in sources:
        if not any(group.archs == archs and group.take(source, files) for group in groups):
            groups.append(Group(archs))
            groups[-1].take(source, files)
    return sorted(groups, key=lambda group: -len(group.sources))


def name_for(group: Group, taken: Collection[str]) -> str:
    """`kernels` for the first; then a lone source's name, or its folder's."""
    paths = [source.path for source in group.sources]
    words = posixpath.commonpath(paths).removesuffix(".cu").split("/")
    names = [
        "kernels",
        *("-".join(words[-count:]) for count in (1, 2)),
        *(f"kernels-{n}" for n in range(2, len(taken) + 3)),
    ]
    return next(
        name
        for name in (re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:40].strip("-") for name in names)
        if name and name not in taken
    )
