"""For a `command` without `outputs`: finds the GPU code that it built, and says what to write in the matrix.

All of this is advice. Nothing that it finds, or fails to read, may fail the job.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.gap_warnings import describe_archs
from ci_bot.binaries.gaps import has_machine_code, kernel_names
from ci_bot.binaries.names import file_on_disk, kind_by_name
from ci_bot.binaries.scan import scan
from ci_bot.binaries.vendored import split_off_vendored
from ci_bot.errors import BotError, listed
from ci_bot.folders import walk
from ci_bot.git import STATE_FOLDER
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.worker.outputs_line import outputs_advice

#: Maps each file's path to something that changes whenever the file is written.
FileStamps = Mapping[str, tuple[int, ...]]

_UNCHECKED = "the target has no `outputs`, so nothing that it built was checked."
#: These folders hold packages that the command installed, and PyTorch alone has gigabytes of GPU code.
_NOT_SEARCHED = (".git", STATE_FOLDER, "site-packages", "dist-packages", "node_modules")
#: What CMake and Meson compile in order to learn about the compiler.
_PROBE = re.compile(r"(?:^|/)(?:CMakeFiles/(?:\d[^/]*|CMakeScratch|CMakeTmp)|meson-private)/")
#: Where setuptools and CMake keep files on their way to another place.
_STAGING = re.compile(r"(?:^|/)(?:build/(?:lib|bdist|temp)\.[^/]+|CMakeFiles)/")


def stamp_files(root: Path, out: Path) -> FileStamps:
    """Stamps the workspace's regular files. Those under `out` are the bot's own, and are left out."""
    own = os.path.relpath(out, root)
    stamps = {}
    for path, entry in walk(root, enters=lambda path: path != own and path.rpartition("/")[2] not in _NOT_SEARCHED):
        with suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                status = entry.stat()
                stamps[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return stamps


def unnamed_outputs_warnings(
    job: Job, root: Path, written: Sequence[str], staging: Path, staged: Sequence[str]
) -> list[Problem]:
    """`written` are the files that the command wrote in the workspace, and `staged` those in `CI_BOT_OUT`."""
    candidates = [path for path in written if not _PROBE.search(path)]
    try:
        # A large build has many object files, so they are read only if nothing else has a kernel.
        images = _with_kernels(root, [path for path in candidates if not path.endswith(".o")])
        handed_on = _with_kernels(staging, staged)
        images = images or _with_kernels(root, [path for path in candidates if path.endswith(".o")])
    except (BotError, OSError) as error:
        return [Problem(f"{_UNCHECKED} The search for what it built failed: {error}")]
    if images:
        advice = outputs_advice(final_files(images), written, job)
    elif handed_on:
        advice = "It has GPU code only in CI_BOT_OUT. Build that in the checkout instead, and name it in `outputs`."
    elif job.is_needed and not written and any(path.endswith(".py") for path in staged):
        # It only copies a package, such as one of Triton's kernels, so that a benchmark gets the base's version too.
        return []
    else:
        advice = (
            "The command built no GPU code: no file that it wrote in the checkout has a kernel. "
            "Check that it finds nvcc, compiles the CUDA sources and does not take them for up to date."
        )
    return [Problem(f"{_UNCHECKED} {advice}"), *_wrong_architecture(job, [*images, *handed_on])]


def _with_kernels(root: Path, paths: Sequence[str]) -> list[GpuImage]:
    found = scan([Path(path) for path in paths], root=root, pass_over_others=True).images if paths else []
    # A list of checksums among the files makes the scan read the older files that it names, too.
    asked = set(paths)
    own, _ = split_off_vendored([image for image in found if image.kernels and file_on_disk(image.path) in asked])
    return own


def final_files(images: Sequence[GpuImage]) -> list[str]:
    """Returns the files that hold the images, without those whose kernels all went on into a more finished file."""
    by_file: dict[str, list[GpuImage]] = {}
    for image in images:
        by_file.setdefault(file_on_disk(image.path), []).append(image)
    chosen: list[str] = []
    for stage in sorted(set(map(_stage, by_file))):
        known = kernel_names(image for path in chosen for image in by_file[path])
        chosen += sorted(path for path in by_file if _stage(path) == stage and kernel_names(by_file[path]) - known)
    return chosen


def _stage(path: str) -> int:
    """Returns how far a file is from the finished product. A wheel is the nearest, at 0."""
    kind = kind_by_name(path)
    if kind == "a wheel":
        return 0
    if _STAGING.search(path):
        return 4
    return {None: 1, "a library or object": 1, "a fatbin": 2, "an archive": 2}.get(kind, 3)


def _wrong_architecture(job: Job, images: Sequence[GpuImage]) -> list[Problem]:
    lacking = [arch.dotted for arch in job.archs if not has_machine_code(images, arch)]
    if not images or not lacking:
        return []
    cause = f"the command built no machine code that runs on {listed(lacking)}, only {describe_archs(images)}."
    return [Problem(f"{cause} Have it take its architectures from TORCH_CUDA_ARCH_LIST, CUDAARCHS or CI_BOT_SM.")]
