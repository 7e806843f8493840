"""Finds the cubin archives that a repository keeps, so that `init` can write a target that checks them."""

from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries.archive import ARCHIVE_SUFFIX
from ci_bot.binaries.names import archs_in_name
from ci_bot.binaries.scan import scan
from ci_bot.git import nul_terminated
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.patterns import patterns_for


@dataclass(frozen=True)
class RepositoryArchives:
    """The project's own `*.cubin.tar.zst` files: patterns that select them, and what a scan of them found."""

    patterns: list[str]
    archs: tuple[Arch, ...]
    in_lfs: bool
    problems: list[Problem]


def find_archives(files: ProjectFiles) -> RepositoryArchives | None:
    everything = [path for path in files.paths if path.endswith(ARCHIVE_SUFFIX)]
    if not (own := [path for path in everything if not files.is_vendored(path)]):
        return None
    found = scan([Path(path) for path in own], root=files.root)
    # An archive that cannot be read, such as a Git LFS pointer, may still give its architecture in its name.
    named = {arch for problem in found.problems for arch in archs_in_name(problem.path)}
    filters = files.repository.git("check-attr", "-z", "--stdin", "filter", stdin=nul_terminated(own))
    return RepositoryArchives(
        patterns=patterns_for(own, everything, ARCHIVE_SUFFIX),
        archs=tuple(sorted({image.arch for image in found.images} | named)),
        in_lfs="lfs" in filters.split("\0")[2::3],
        problems=found.problems,
    )
