"""Tells a project's own GPU code from the libraries that `auditwheel repair` has copied into its wheel."""

import re
from collections.abc import Sequence

from ci_bot.model.image import GpuImage

_IN_A_WHEEL = re.compile(r"(.*\.(?:whl|zip)/)[^/]+\.libs/")
# The name before `.libs` may not be empty, because libtool builds a project's own libraries in `.libs`.
_UNPACKED = re.compile(r"((?:.*/)?[^/]+)\.libs/")


def split_off_vendored(images: Sequence[GpuImage]) -> tuple[list[GpuImage], list[GpuImage]]:
    """Returns the project's own images, and those in a `PACKAGE.libs/` folder.

    If nothing else in the package has a kernel, then the project's kernels can only be in that folder. They count as
    its own in that case.
    """
    packages = {path: _package_served_by(path) for path in {image.path for image in images}}
    with_kernels = {image.path for image in images if image.kernels and not packages[image.path]}
    has_own = {each for each in set(packages.values()) if each and any(path.startswith(each) for path in with_kernels)}
    return (
        [image for image in images if packages[image.path] not in has_own],
        [image for image in images if packages[image.path] in has_own],
    )


def _package_served_by(path: str) -> str:
    """For a file in `PACKAGE.libs/`, returns how the paths in its wheel, or in the folder `PACKAGE/`, start."""
    if ".whl/" in path or ".zip/" in path:
        return match[1] if (match := _IN_A_WHEEL.match(path)) else ""
    return f"{match[1]}/" if (match := _UNPACKED.match(path)) else ""
