"""Checks that `ci-bot verify` and cuobjdump find the same architectures, kernels and resources in some wheels.

python -m benchmarks.verify_agreement WHEEL...
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.timing import CI_BOT
from tests.binaries.cuobjdump import cuobjdump_images


def compare(wheel: Path) -> bool:
    done = subprocess.run([*CI_BOT, "verify", "--json", wheel], capture_output=True, check=False)
    ours = Counter(
        # For a cubin that is not inside a fatbin, cuobjdump leaves out the `f` of sm_100f.
        (
            image["path"].removeprefix(f"{wheel}/"),
            image["arch"].removesuffix("f") if image["path"].endswith(".cubin") else image["arch"],
            tuple(sorted(tuple(kernel.values()) for kernel in image["kernels"])),
        )
        for image in json.loads(done.stdout)["images"]
        if image["kind"] == "cubin"
    )
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as zipped:
        names = [name for name in zipped.namelist() if re.search(r"\.(cubin|a|so[.\d]*)$", name)]
        zipped.extractall(folder, names)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = pool.map(cuobjdump_images, [Path(folder, name) for name in names])
            theirs = Counter((name, *image) for name, images in zip(names, found, strict=True) for image in images)
    for who, images in (("ci-bot", ours), ("cuobjdump", theirs)):
        archs = {arch for _, arch, _ in images}
        kernels = sum(len(kernels) for *_, kernels in images.elements())
        print(f"{wheel.name}: {who}: {images.total()} cubins, {len(archs)} architectures, {kernels} kernels")
    differing = (ours - theirs).total(), (theirs - ours).total()
    print(f"{wheel.name}: cubins that differ, in ci-bot's list: {differing[0]}; in cuobjdump's: {differing[1]}")
    return ours == theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", metavar="WHEEL", type=Path, nargs="+")
    agreements = [compare(wheel) for wheel in parser.parse_args().wheels]
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()
