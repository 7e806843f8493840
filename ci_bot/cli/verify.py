"""`ci-bot verify`"""

import argparse
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.demangle import demangle
from ci_bot.binaries.scan import Scan, scan
from ci_bot.cli.findings import counted, verdict
from ci_bot.cli.output import Output, table
from ci_bot.errors import InputError
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.image import Image, Kernel, Problem

EXAMPLES = """\
ci-bot verify dist/*.whl
ci-bot verify out/libkernels.so --archs "8.0;9.0a;12.0+PTX" --exact
ci-bot verify cpp/cubin --load"""

_KERNELS_SHOWN = 10
_NAME_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        type=Path,
        nargs="+",
        help="an archive, cubin, PTX, fatbin, object, library, program, wheel or folder",
    )
    parser.add_argument("--archs", metavar="LIST", help="fail unless there is code for each entry of this arch list")
    parser.add_argument("--exact", action="store_true", help="with --archs: also fail on code for anything else")
    parser.add_argument("--load", action="store_true", help="load each image that this machine's GPU can run")


def run(args: argparse.Namespace) -> Output:
    if args.exact and args.archs is None:
        raise InputError('--exact needs a list to hold the code to. Add one, such as --archs "8.0;9.0a".')
    archs = () if args.archs is None else parse_arch_list(args.archs)
    found, loaded = _scan_and_load(args.paths) if args.load else (scan(args.paths), None)
    problems, warnings = found.problems, found.warnings
    # With no image at all, the reason is already among the problems.
    if archs and found.images:
        lacking, doubtful = check_coverage(found.images, archs, exact=args.exact)
        problems, warnings = problems + lacking, warnings + doubtful
    totals = [counted(len(found.images), "image"), counted(sum(len(each.kernels) for each in found.images), "kernel")]
    data: dict[str, object] = {"images": list(map(_image_data, found.images))}
    if loaded is not None:
        totals.append(f"{loaded:,} loaded on the GPU")
        data["loaded"] = loaded
    return verdict(problems, warnings, ", ".join(totals), data, "" if args.json else _kernel_table(found.images))


def _scan_and_load(paths: Sequence[Path]) -> tuple[Scan, int]:
    from ci_bot.toolchain.gpu import Driver

    with Driver(os.environ) as driver:
        driver.check_health()
        found = scan(paths, keep_for=[gpu.arch for gpu in driver.gpus])
        loaded = driver.load(found.loadable)
        found.problems.extend(loaded.problems)
        if found.images and not loaded.count:
            found.warnings.append(Problem(f"nothing was loaded: no linked code here runs on {driver.gpus[0]}."))
        if loaded.driver_too_old:
            found.warnings.append(Problem(loaded.driver_too_old))
    return found, loaded.count


def _image_data(image: Image) -> dict[str, object]:
    kernels = [
        {
            "name": kernel.name,
            "registers": kernel.registers,
            "shared_bytes": kernel.shared_bytes,
            "stack_bytes": kernel.stack_bytes,
        }
        for kernel in image.kernels
    ]
    return {"path": image.path, "kind": image.kind, "arch": image.arch_name, "kernels": kernels}


def _kernel_table(images: Sequence[Image]) -> str:
    by_arch = defaultdict(list)
    for image in sorted(images, key=lambda image: (image.kind, image.arch)):
        by_arch[image.arch_name].append(image)
    kernels = {
        arch: sorted((kernel for image in some for kernel in image.kernels), key=_heaviest_first)
        for arch, some in by_arch.items()
    }
    names = demangle(kernel.name for each in kernels.values() for kernel in each[:_KERNELS_SHOWN])
    rows: list[Sequence[object]] = [("ARCH", "REGISTERS", "SHARED", "STACK", "KERNEL")]
    for arch, each in kernels.items():
        for kernel in each[:_KERNELS_SHOWN]:
            figures = (kernel.registers, kernel.shared_bytes, kernel.stack_bytes)
            rows.append((arch, *("-" if n is None else n for n in figures), _shortened(names[kernel.name])))
        if not 0 < len(each) <= _KERNELS_SHOWN:
            held = f"{counted(len(each), 'kernel')} in {counted(len(by_arch[arch]), 'image')}"
            rows.append((arch, "", "", "", f"... {held}; --json lists all" if each else held))
    return table(rows) if by_arch else ""


def _heaviest_first(kernel: Kernel) -> tuple[int, int, str]:
    return -(kernel.registers or 0), -(kernel.stack_bytes or 0), kernel.name


def _shortened(name: str) -> str:
    line = " ".join(name.removeprefix("void ").split())
    return line if len(line) <= _NAME_WIDTH else line[: _NAME_WIDTH - 3] + "..."
