"""Puts sources into as few targets as can compile them."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ci_bot.model.arch import Arch
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.sources import Source


@dataclass
class SourceGroup:
    """Sources that can share one target: they build for the same architectures with the same include folders."""

    archs: tuple[Arch, ...]
    sources: list[Source] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    #: For each header that the sources include, the include folder that it must come from. The folder is "" for a
    #: header from outside the repository.
    _headers: dict[str, str] = field(default_factory=dict)

    def try_add(self, source: Source, files: ProjectFiles) -> bool:
        """Adds the source if it fits, and returns whether it did.

        It does not fit if the combined include folders would give any source the wrong header.
        """
        headers = dict.fromkeys(source.outside, "") | source.searched
        include = list(dict.fromkeys([*self.include, *source.include]))
        if self.sources and (
            any(self._headers.get(name, folder) != folder for name, folder in headers.items())
            or not _finds_right_headers(include, headers | (self._headers if include != self.include else {}), files)
        ):
            return False
        self.sources.append(source)
        self.include = include
        self._headers |= headers
        return True


def _finds_right_headers(include: Sequence[str], headers: Mapping[str, str], files: ProjectFiles) -> bool:
    def first_holding(name: str) -> str:
        return next((folder for folder in include if posixpath.normpath(f"{folder}/{name}") in files), "")

    return all(first_holding(name) == folder for name, folder in headers.items())


def group_sources(sources: Sequence[tuple[Source, tuple[Arch, ...]]], files: ProjectFiles) -> list[SourceGroup]:
    """Groups the sources, each given with the architectures that it compiles for. The largest group comes first."""
    groups: list[SourceGroup] = []
    for source, archs in sources:
        if not any(group.archs == archs and group.try_add(source, files) for group in groups):
            groups.append(SourceGroup(archs))
            groups[-1].try_add(source, files)
    return sorted(groups, key=lambda group: -len(group.sources))


def target_name_for(group: SourceGroup, taken: Collection[str]) -> str:
    """Returns a target name that is not yet taken.

    The first choice is `kernels`. The next is the name of the group's only source, or of the folder that its sources
    share.
    """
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
