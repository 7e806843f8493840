"""Every image in some files, folders and wheels, and one problem for each file that is not as it should be."""

import posixpath
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries import manifest
from ci_bot.binaries.inventory import File, Inventory
from ci_bot.binaries.reading import Reading, read_files
from ci_bot.binaries.wheel import Wheels
from ci_bot.errors import listed
from ci_bot.model.arch import Arch
from ci_bot.model.image import Image, Problem

_HERE = Path()


@dataclass(frozen=True)
class Scan:
    #: Of the files that have no problem.
    images: list[Image]
    problems: list[Problem]
    warnings: list[Problem]
    #: The images that run on one of the GPUs that were asked for, with their bytes.
    loadable: list[tuple[Image, bytes]]


def scan(
    paths: Sequence[Path], *, root: Path = _HERE, pass_over_others: bool = False, keep_for: Sequence[Arch] = ()
) -> Scan:
    """`paths` start from `root`. A file among them must be a CUDA binary, unless `pass_over_others`."""
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        with closing(Wheels()) as wheels:
            inventory = Inventory(Path(scratch), wheels)
            for path in paths:
                inventory.add(root / path, posixpath.normpath(path), required=not pass_over_others)
            inventory.finish()
        files = [file for file in inventory.files.values() if file.path not in inventory.problems]
        readings = read_files(files, keep_for)

    found = Scan([], [Problem(message, path) for path, message in inventory.problems.items()], [], [])
    for file in files:
        reading = readings[file.path]
        if problem := reading.problem or _mismatch(file, reading):
            found.problems.append(Problem(problem, file.path))
            continue
        found.images.extend(reading.images)
        found.loadable.extend(reading.loadable)
        if any(entry.sha256 != reading.sha256 for _, entry in file.listed):
            found.warnings.append(Problem("was packed again since its manifest; its cubin is the same.", file.path))
        if file.required and not file.opaque and not reading.images and len(paths) > 1:
            found.warnings.append(Problem("holds no GPU code.", file.path))
    if not found.images and not found.problems:
        message = "holds no GPU code: no cubin and no PTX. Check that the build compiled CUDA, and where it put it."
        found.problems.append(Problem(message, listed(map(str, paths), 3)))
    found.problems.sort(key=lambda problem: problem.path)
    return found


def _mismatch(file: File, reading: Reading) -> str:
    for listing, entry in file.listed:
        # An archive's bytes vary with the tool, the owner and the mode, so its cubin identifies it.
        same = entry.cubin_sha256 == reading.cubin_sha256 if entry.cubin_sha256 else entry.sha256 == reading.sha256
        if not same:
            return manifest.differing(listing)
    return ""
