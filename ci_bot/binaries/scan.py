"""Every image in some files, folders and wheels, and one problem for each file that is not as it should be."""

import posixpath
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries import manifest
from ci_bot.binaries.inventory import File, Inventory
from ci_bot.binaries.names import Label, pattern_for
from ci_bot.binaries.reading import Reading, read_files
from ci_bot.binaries.wheel import Wheels
from ci_bot.errors import listed
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Problem

_HERE = Path()


@dataclass(frozen=True)
class ScanResult:
    #: Of the files that have no problem.
    images: list[GpuImage]
    problems: list[Problem]
    warnings: list[Problem]
    #: The images that run on one of the GPUs that were asked for, with their bytes.
    loadable: list[tuple[GpuImage, bytes]]


def scan(
    paths: Sequence[Path],
    *,
    root: Path = _HERE,
    pass_over_others: bool = False,
    only: Label | None = None,
    keep_for: Sequence[Arch] = (),
) -> ScanResult:
    """`paths` start from `root`. A file among them must be a CUDA binary, unless `pass_over_others`.

    With `only`, files whose names say anything else are held to their checksums and no more.
    """
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        with closing(Wheels()) as wheels:
            inventory = Inventory(Path(scratch), wheels, only)
            for path in paths:
                inventory.add(root / path, posixpath.normpath(path), required=not pass_over_others)
            inventory.finish()
        files = [file for file in inventory.files.values() if file.path not in inventory.problems]
        readings = read_files(files, keep_for)

    found = ScanResult([], [Problem(message, path) for path, message in inventory.problems.items()], [], [])
    for file in files:
        reading = readings[file.path]
        if problem := reading.problem or _mismatch(file, reading):
            found.problems.append(Problem(problem, file.path))
            continue
        found.images.extend(reading.images)
        found.loadable.extend(reading.loadable)
        if warning := _oddity(file, reading):
            found.warnings.append(Problem(warning, file.path))
    if not found.images and not found.problems:
        lack = f"no {pattern_for(only)} file" if only else "no GPU code, neither a cubin nor PTX"
        message = f"holds {lack}. Check that the build compiled CUDA, and where it put the result."
        return ScanResult([], [Problem(message, listed(map(str, paths), 3))], [], [])
    found.problems.sort(key=lambda problem: problem.path)
    return found


def _mismatch(file: File, reading: Reading) -> str:
    for listing, entry in file.listed:
        # An archive's bytes vary with the tool, the owner and the mode, so its cubin identifies it.
        by_cubin = entry.cubin_sha256 and reading.cubin_sha256
        if (entry.cubin_sha256 != reading.cubin_sha256) if by_cubin else (entry.sha256 != reading.sha256):
            return manifest.differing(listing)
    return ""


def _oddity(file: File, reading: Reading) -> str:
    if any(entry.sha256 != reading.sha256 for _, entry in file.listed):
        return "was packed again after its manifest was written; its cubin is the same."
    if file.required and not file.opaque and not reading.images:
        return "holds no GPU code."
    if reading.images and not any(image.kernels for image in reading.images):
        return "has no kernels. A template kernel is compiled only where something instantiates it."
    return ""
