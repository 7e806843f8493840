"""Checks that the images that a scan found have code for each architecture of an arch list."""

import posixpath
from collections.abc import Sequence

from ci_bot.binaries.gap_warnings import describe_archs, gap_warnings
from ci_bot.binaries.gaps import (
    CodeList,
    CoverageGap,
    gaps_in_units,
    grouped,
    has_machine_code,
    is_library,
    is_ptx_of,
    judgeable,
    kernel_names,
    missing_from,
    without,
)
from ci_bot.binaries.vendored import split_off_vendored
from ci_bot.errors import listed
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.archlist import as_torch
from ci_bot.model.image import GpuImage, Problem

_BUILD_IGNORED_LIST = "The build ignored TORCH_CUDA_ARCH_LIST: take out its own -gencode, -arch or CUDA_ARCHITECTURES."


def check_coverage(
    images: Sequence[GpuImage], archs: Sequence[Arch], *, exact: bool, blame_build: bool = False
) -> tuple[list[Problem], list[Problem]]:
    """Returns the problems and the warnings, in that order.

    With `exact`, code for an architecture that is not in the list is a problem too. `blame_build` says that the images
    come from a build that was given the list, so the messages say that the build ignored it.
    """
    own, vendored = split_off_vendored(images)
    counted = _without_empty_images(own)
    wanted = CodeList(tuple(archs), tuple(arch for arch in archs if arch.ptx))
    missing = missing_from(counted, wanted)
    found = f'asked for "{as_torch(archs)}", found {describe_archs(counted)}.'
    problems = []
    for arch in archs:
        if arch in missing.machine_code:
            lack = f"no machine code runs on {arch.dotted} ({arch.sm})"
            lack += ", and PTX alone does not do" * _has_ptx_that_runs(counted, arch)
            remedy = _BUILD_IGNORED_LIST if blame_build else "Add it to the build."
            problems.append(Problem(f"{lack}: {found} {_why_vendored_is_no_help(vendored, arch)}{remedy}"))
        elif arch in missing.ptx:
            remedy = f"Add `-gencode arch={arch.compute},code={arch.compute}` to the build."
            problems.append(Problem(f"there is no PTX for {arch} ({arch.compute}): {found} {remedy}"))
    # Code that no file has is already among the problems, with what was found in its place. So only the rest is checked
    # library by library.
    warnings = _gaps(own, without(wanted, missing)) + _gaps_in_vendored(vendored, archs)
    others = [image for image in counted if not any(_is_asked(image, arch) for arch in archs)]
    if others and (exact or (blame_build and not problems)):
        (problems if exact else warnings).append(_not_in_the_list(others, counted, archs, blame_build=blame_build))
    return problems, warnings


def _without_empty_images(images: Sequence[GpuImage]) -> Sequence[GpuImage]:
    """When nvcc links, it adds an empty cubin for its default architecture. That cubin must not count as code."""
    if not any(image.kernels for image in images):
        return images
    return [image for image in images if image.kernels or not is_library(image.path)]


def _is_asked(image: GpuImage, arch: Arch) -> bool:
    if image.kind == "cubin":
        return image.arch == Arch(arch.number, arch.suffix)
    return arch.ptx and is_ptx_of(image, arch)


def _has_ptx_that_runs(images: Sequence[GpuImage], arch: Arch) -> bool:
    return any(image.kind == "ptx" and runs_on(image.arch, arch, as_ptx=True) for image in images)


def _why_vendored_is_no_help(vendored: Sequence[GpuImage], arch: Arch) -> str:
    path = next((image.path for image in vendored if image.kernels and has_machine_code([image], arch)), None)
    return f"{posixpath.basename(path)} has it, but is a copy of another project's library. " if path else ""


def _gaps(images: Sequence[GpuImage], wanted: CodeList) -> list[Problem]:
    libraries, units = [], []
    any_kernels = any(image.kernels for image in images)
    for library in grouped(images, lambda image: image.path):
        having = [image for image in library if image.kernels or not any_kernels]
        if not having or not is_library(library[0].path):
            continue
        if missing := missing_from(having, judgeable(having, wanted)):
            libraries.append(CoverageGap(having, missing, sorted(kernel_names(having))))
        units += gaps_in_units(library, without(wanted, missing))
    return gap_warnings(libraries, units)


def _gaps_in_vendored(images: Sequence[GpuImage], archs: Sequence[Arch]) -> list[Problem]:
    """Another project's library is not held to the list. It gets a warning only if it cannot run on an entry at all."""
    warnings = []
    for library in grouped((image for image in images if image.kernels), lambda image: image.path):
        if gaps := [a.dotted for a in archs if not has_machine_code(library, a) and not _has_ptx_that_runs(library, a)]:
            message = f"this copy of another project's library has no code that runs on {listed(gaps)}"
            warnings.append(Problem(f"{message}; it has {describe_archs(library)}.", library[0].path))
    return warnings


def _not_in_the_list(
    others: Sequence[GpuImage], images: Sequence[GpuImage], archs: Sequence[Arch], *, blame_build: bool
) -> Problem:
    paths = list(dict.fromkeys(image.path for image in others))
    where = f" in {listed(paths, 3)}" if len(paths) > 1 else ""
    found = f'asked for "{as_torch(archs)}", also found {describe_archs(others)}{where}.'
    built = [arch for arch in archs if not arch.ptx and has_machine_code(images, arch)]
    if all(any(is_ptx_of(image, arch) for arch in built) for image in others):
        # The build did follow the list. It only used a spelling that adds PTX to the machine code.
        arch = next(arch for arch in built if any(is_ptx_of(image, arch) for image in others))
        message = (
            f"PTX that is not in the list: {found} `nvcc -arch={arch.sm}` emits PTX as well as machine code, and so "
            f"does CMake without `-real`. Write {arch.dotted}+PTX in the list, "
            f"or build with `-gencode arch={arch.compute},code={arch.sm}`."
        )
    else:
        remedy = _BUILD_IGNORED_LIST if blame_build else "Take it out of the build, or add it to the list."
        message = f"code that is not in the list: {found} {remedy}"
    return Problem(message, "" if where else paths[0])
