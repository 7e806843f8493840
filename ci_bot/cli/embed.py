"""`ci-bot embed`: turns cubin archives into a C++ header and source."""

import argparse

from ci_bot.binaries.writing import embed
from ci_bot.cli.findings import findings_output, path_argument
from ci_bot.cli.output import CommandOutput
from ci_bot.errors import counted
from ci_bot.model.archlist import parse_arch_list

EXAMPLES = """\
ci-bot embed cpp/cubin --archs "8.0;9.0a" --namespace mylib::kernels --out generated
g++ -c generated/cubins.cpp -Wa,-Igenerated"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archives", metavar="DIR", type=path_argument, help="a folder of *.cubin.tar.zst archives")
    parser.add_argument("--archs", metavar="LIST", required=True, help="embed the cubins that these GPUs would run")
    parser.add_argument("--namespace", metavar="NS", required=True, help="the C++ namespace of the arrays")
    parser.add_argument("--prefix", metavar="TEXT", default="", help="put this before each array's name")
    parser.add_argument(
        "--out", metavar="DIR", type=path_argument, required=True, help="where cubins.h and cubins.cpp go"
    )


def run(args: argparse.Namespace) -> CommandOutput:
    written = embed(args.archives, parse_arch_list(args.archs), args.namespace, args.prefix, args.out)
    summary = f"{counted(len(written.names), 'cubin')} embedded in {args.out / 'cubins.cpp'}"
    return findings_output(
        written.problems,
        written.warnings,
        summary if written.names else "nothing was written",
        {"symbols": written.names},
    )
