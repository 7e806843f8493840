"""Finds the libraries, and the translation units in them, that lack an architecture which other code has.

The CUDA driver picks an image from each translation unit's fatbin separately. So a library that has code for a GPU can
still fail there with "no kernel image is available", when a kernel of one particular source is launched.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from ci_bot.binaries.names import archs_in_name, kind_by_name
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage


@dataclass(frozen=True)
class CodeList:
    """Code that is wanted or missing: machine code for some entries of an arch list, and PTX for some."""

    machine_code: tuple[Arch, ...]
    ptx: tuple[Arch, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.machine_code or self.ptx)


@dataclass(frozen=True)
class CoverageGap:
    """A library, or one translation unit of it, that lacks code."""

    #: The images that it does have.
    images: Sequence[GpuImage]
    missing: CodeList
    #: The mangled names of the kernels that the gap affects.
    kernels: Sequence[str]
    #: True if it has the code for its other kernels. That comes of `#if __CUDA_ARCH__` around a kernel, and of `-rdc`,
    #: under which the sources share one fatbin.
    is_partial: bool = False

    @property
    def source(self) -> str:
        """The name of the source file, if it is known."""
        return next((image.source for image in self.images if image.source), "")

    @property
    def is_plainly_meant(self) -> bool:
        """Whether the code is written for particular GPUs, as a file that is built only for sm_90a is.

        A source that names an architecture, such as `gemm_sm90.cu`, is not meant for the older ones.
        """
        if self.is_partial:
            return False
        built = {image.arch for image in self.images if image.kind == "cubin"}
        if built and all(arch.suffix for arch in built) and len({arch.major for arch in built}) == 1:
            return True
        oldest = min((arch.number for arch in archs_in_name(self.source)), default=0)
        return all(arch.number < oldest for arch in (*self.missing.machine_code, *self.missing.ptx))


def is_library(path: str) -> bool:
    return kind_by_name(path) not in ("an archive", "a cubin", "PTX")


def has_machine_code(images: Iterable[GpuImage], arch: Arch) -> bool:
    return any(image.kind == "cubin" and runs_on(image.arch, arch) for image in images)


def is_ptx_of(image: GpuImage, arch: Arch) -> bool:
    # `nvcc -arch=sm_90a` also adds PTX for compute_90. That is accepted, because it runs wherever compute_90a does.
    return image.kind == "ptx" and image.arch in (Arch(arch.number, arch.suffix), Arch(arch.number))


def missing_from(images: Sequence[GpuImage], wanted: CodeList) -> CodeList:
    """Returns that part of `wanted` which the images do not have."""
    return CodeList(
        tuple(arch for arch in wanted.machine_code if not has_machine_code(images, arch)),
        tuple(arch for arch in wanted.ptx if not any(is_ptx_of(image, arch) for image in images)),
    )


def judgeable(images: Sequence[GpuImage], wanted: CodeList) -> CodeList:
    """The PTX of device-linked code stays with its unlinked pieces, which are not read. So it is not called missing."""
    is_linked = all(image.is_device_linked for image in images if image.kernels) and kernel_names(images)
    return CodeList(wanted.machine_code) if is_linked else wanted


def without(wanted: CodeList, reported: CodeList) -> CodeList:
    return CodeList(
        tuple(arch for arch in wanted.machine_code if arch not in reported.machine_code),
        tuple(arch for arch in wanted.ptx if arch not in reported.ptx),
    )


def grouped(images: Iterable[GpuImage], key: Callable[[GpuImage], Hashable]) -> list[list[GpuImage]]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return list(groups.values())


def gaps_in_units(library: Sequence[GpuImage], wanted: CodeList) -> list[CoverageGap]:
    """Returns a gap for each translation unit of one library that has a kernel without some of the wanted code."""
    gaps = (_gap_in_unit(unit, judgeable(unit, wanted)) for unit in grouped(library, lambda image: image.unit))
    return [gap for gap in gaps if gap.missing]


def _gap_in_unit(unit: Sequence[GpuImage], wanted: CodeList) -> CoverageGap:
    in_each_image = {frozenset(kernel_names([image])) for image in unit}

    def absent_from(images: Iterable[GpuImage]) -> set[str]:
        # If two images each have a kernel that the other lacks, then `__CUDA_ARCH__` has chosen between overloads. So
        # these images are compared only with those that have all of their kernels.
        present = kernel_names(images)
        return {name for names in in_each_image if names > present for name in names - present}

    no_machine_code = {arch: absent_from(_loaded_on(arch, unit)) for arch in wanted.machine_code}
    no_ptx = {arch: absent_from(image for image in unit if is_ptx_of(image, arch)) for arch in wanted.ptx}
    missing = CodeList(*(tuple(arch for arch in lost if lost[arch]) for lost in (no_machine_code, no_ptx)))
    affected = set[str]().union(*no_machine_code.values(), *no_ptx.values())
    having = [image for image in unit if image.kernels]
    is_partial = missing != missing_from(having, missing)
    return CoverageGap(having, missing, sorted(affected), is_partial)


def _loaded_on(arch: Arch, unit: Sequence[GpuImage]) -> list[GpuImage]:
    """Returns the machine code that the driver would pick for a GPU, which is the newest that runs on it."""
    running = [image for image in unit if has_machine_code([image], arch)]
    newest = max((image.arch.number for image in running), default=0)
    return [image for image in running if image.arch.number == newest]


def kernel_names(images: Iterable[GpuImage]) -> set[str]:
    return {kernel.name for image in images for kernel in image.kernels}
