"""Holds a target's `outputs` and `archives` to its job's architectures, from their bytes."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_bot import globs
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.manifest import CHECKSUMS, MANIFEST
from ci_bot.binaries.scan import scan
from ci_bot.model.arch import runs_on
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job


@dataclass(frozen=True)
class Inspection:
    images: list[GpuImage]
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
    matched = globs.select(job.recipe.archives, paths)
    # Archives made by CMake have no checksum of their own, so a list beside them is all that shows a flipped bit.
    beside = {posixpath.join(posixpath.dirname(path), name) for path in matched for name in (MANIFEST, CHECKSUMS)}
    archives = set(matched) - beside
    found = scan([Path(path) for path in sorted(archives | beside.intersection(paths))], root=root)
    if found.problems:
        return Inspection([], found.problems, found.warnings)
    # A list can name more files than the target does.
    images = [image for image in found.images if _file_of(image) in archives]
    # An archive holds a cubin, so `+PTX` asks nothing of a target that names only archives.
    has_ptx = any(image.kind == "ptx" for image in images)
    archs = [replace(arch, ptx=arch.ptx and has_ptx) for arch in job.archs]
    problems, warnings = check_coverage(images, archs, exact=job.recipe.exact)
    own = [i for i in images if any(runs_on(i.arch, arch, as_ptx=i.kind == "ptx") for arch in job.archs)]
    if job.recipe.exact and job.per_arch and len(own) < len(images):
        problems.append(Problem("`exact` holds them to this job alone. For the whole list, set `per_arch: false`."))
    return Inspection(own, problems, found.warnings + warnings, sorted({_file_of(image) for image in own}))


def _file_of(image: GpuImage) -> str:
    """An image inside a wheel has the path `x.whl/package/library.so`."""
    wheel, suffix, _ = image.path.partition(".whl/")
    return wheel + suffix.removesuffix("/")
