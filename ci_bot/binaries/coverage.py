"""Checks that the images that a scan found have code for each architecture of an arch list."""

from collections import defaultdict
from collections.abc import Sequence

from ci_bot.binaries.names import kind_by_name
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
    if any(image.kernels for image in images):
        # When nvcc links, it adds an empty cubin for its default architecture. That cubin must not count as code.
        images = [image for image in images if image.kernels or not _is_library(image.path)]
    asked = f'asked for "{as_torch(archs)}"'
    remedy = _BUILD_IGNORED_LIST if blame_build else "Add it to the build."
    problems = [
        Problem(f"{lack}: {asked}, found {_describe_archs(images)}. {remedy}")
        for arch in archs
        if (lack := _what_is_missing(images, arch))
    ]
    # An architecture that no file has is already among the problems, with what was found in its place. So only the
    # other architectures are checked library by library.
    warnings = _gaps_in_libraries(images, [arch for arch in archs if _covers(images, arch)])
    others = [image for image in images if not any(_is_asked(image, arch) for arch in archs)]
    if others and (exact or (blame_build and not problems)):
        paths = list(dict.fromkeys(image.path for image in others))
        where = f" in {listed(paths, 3)}" if len(paths) > 1 else ""
        remedy = _BUILD_IGNORED_LIST if blame_build else "Take it out of the build, or add it to the list."
        message = f"code that is not in the list: {asked}, also found {_describe_archs(others)}{where}. {remedy}"
        (problems if exact else warnings).append(Problem(message, "" if where else paths[0]))
    return problems, warnings


def _is_library(path: str) -> bool:
    return kind_by_name(path) not in ("an archive", "a cubin", "PTX")


def _covers(images: Sequence[GpuImage], arch: Arch) -> bool:
    return any(image.kind == "cubin" and runs_on(image.arch, arch) for image in images)


def _is_asked(image: GpuImage, arch: Arch) -> bool:
    if image.kind == "cubin":
        return image.arch == Arch(arch.number, arch.suffix)
    # `nvcc -arch=sm_90a` also adds PTX for compute_90. That is accepted, because it runs wherever compute_90a does.
    return arch.ptx and image.arch in (Arch(arch.number, arch.suffix), Arch(arch.number))


def _what_is_missing(images: Sequence[GpuImage], arch: Arch) -> str:
    if not _covers(images, arch):
        has_ptx = any(image.kind == "ptx" and runs_on(image.arch, arch, as_ptx=True) for image in images)
        return f"no machine code runs on {arch.dotted} ({arch.sm})" + (", and PTX alone does not do" * has_ptx)
    if arch.ptx and not any(image.kind == "ptx" and _is_asked(image, arch) for image in images):
        return f"there is no PTX for {arch} ({arch.compute})"
    return ""


def _gaps_in_libraries(images: Sequence[GpuImage], archs: Sequence[Arch]) -> list[Problem]:
    by_path = defaultdict(list)
    for image in images:
        by_path[image.path].append(image)
    warnings = []
    for path, own in by_path.items():
        if _is_library(path) and (gaps := [arch.dotted for arch in archs if not _covers(own, arch)]):
            warnings.append(
                Problem(f"has no machine code that runs on {listed(gaps)}; it has {_describe_archs(own)}.", path)
            )
    return warnings


def _describe_archs(images: Sequence[GpuImage]) -> str:
    names = {(image.kind, image.arch): image.arch_name for image in images}
    return listed((names[key] for key in sorted(names)), 40) or "no GPU code"
