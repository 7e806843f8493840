"""Holds a target's `outputs` and `archives` to its job's architectures, from their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_bot import globs
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.manifest import CHECKSUMS, MANIFEST
from ci_bot.binaries.scan import scan
from ci_bot.errors import quoted
from ci_bot.model.arch import runs_on
from ci_bot.model.image import Image, Problem
from ci_bot.model.job import Job


@dataclass(frozen=True)
class Inspection:
    images: list[Image]
    problems: list[Problem]
    warnings: list[Problem]
    #: The files to hand on.
    files: Sequence[str] = ()


def inspect_outputs(job: Job, root: Path, files: dict[str, str]) -> Inspection:
    """`files` maps each output to the file that it is or links to, so that a library is read once for all its names."""
    found = scan([Path(path) for path in sorted(set(files.values()))], root=root, pass_over_others=True)
    if found.problems:
        return Inspection(found.images, found.problems, found.warnings)
    problems, warnings = check_coverage(found.images, job.archs, exact=job.recipe.exact, blame_build=True)
    return Inspection(found.images, problems, found.warnings + warnings, list(files))


def inspect_archives(job: Job, root: Path, paths: Sequence[str]) -> Inspection:
    """Every archive must be sound. A repository keeps those of all architectures, and the job goes on with its own."""
    patterns = job.recipe.archives
    unmatched = [one for one in patterns if not one.startswith("!") and not globs.select([one], paths)]
    if unmatched:
        return Inspection([], [Problem(f"`archives`: {quoted(one)} matches no file.") for one in unmatched], [])
    named = globs.select(patterns, paths)
    found = scan([Path(path) for path in named], root=root)
    if found.problems:
        return Inspection([], found.problems, found.warnings)
    problems, warnings = check_coverage(found.images, job.archs, exact=job.recipe.exact)
    own = [
        image
        for image in found.images
        if any(runs_on(image.arch, arch, as_ptx=image.kind == "ptx") for arch in job.archs)
    ]
    others = {image.path for image in found.images} - {image.path for image in own}
    listings = {path for path in named if path.rpartition("/")[2] in (MANIFEST, CHECKSUMS)}
    return Inspection(own, problems, found.warnings + warnings, sorted(set(named) - others - listings))
