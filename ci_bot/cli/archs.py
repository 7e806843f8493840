"""`ci-bot archs`: reads an arch list, and writes it in the form that another tool takes."""

import argparse
import os

from ci_bot.cli.output import CommandOutput
from ci_bot.errors import InputError
from ci_bot.model import archlist

EXAMPLES = """\
ci-bot archs "Ampere;9.0a"
nvcc $(ci-bot archs "8.0;12.0+PTX" --format gencode) -c kernel.cu
cmake -B out -DCMAKE_CUDA_ARCHITECTURES="$(ci-bot archs --format cmake)\""""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("list", metavar="LIST", nargs="?", help="default: $TORCH_CUDA_ARCH_LIST")
    parser.add_argument(
        "--format", choices=["gencode", "torch", "cmake", "exclude-sm"], default="torch", help="default: torch"
    )


def run(args: argparse.Namespace) -> CommandOutput:
    text = os.environ.get("TORCH_CUDA_ARCH_LIST") if args.list is None else args.list
    if text is None:
        raise InputError('there is no list to read. Pass one, such as "8.0;9.0a", or set TORCH_CUDA_ARCH_LIST.')
    archs = archlist.parse_arch_list(text)
    spelt = {
        "gencode": " ".join(archlist.as_gencode(archs)),
        "torch": archlist.as_torch(archs),
        "cmake": archlist.as_cmake(archs),
        "exclude-sm": " ".join(f"-D{macro}" for macro in archlist.excluded_sm_macros(archs)),
    }[args.format]
    return CommandOutput(spelt, {"archs": [str(arch) for arch in archs], "format": args.format, "text": spelt})
