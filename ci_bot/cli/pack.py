"""`ci-bot pack`"""

import argparse
from pathlib import Path

from ci_bot.binaries.writing import pack
from ci_bot.cli.findings import counted, verdict
from ci_bot.cli.output import Output

EXAMPLES = """\
ci-bot pack out/*.cubin --out cpp/cubin
ci-bot pack out --out cpp/cubin"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cubins", metavar="CUBIN", type=Path, nargs="+", help="a *.cubin file, or a folder of them")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="where the archives and manifest.json are added"
    )


def run(args: argparse.Namespace) -> Output:
    written = pack(args.cubins, args.out)
    summary = f"{counted(len(written.names), 'archive')} written to {args.out}"
    return verdict(written.problems, written.warnings, summary, {"archives": written.names})
