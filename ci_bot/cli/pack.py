"""`ci-bot pack`: turns cubins into archives and a manifest."""

import argparse

from ci_bot.binaries.manifest import MANIFEST
from ci_bot.binaries.writing import pack
from ci_bot.cli.findings import findings_output, path_argument
from ci_bot.cli.output import CommandOutput
from ci_bot.errors import counted

EXAMPLES = """\
ci-bot pack out/*.cubin --out cpp/cubin
ci-bot pack out --out cpp/cubin"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cubins", metavar="CUBIN", type=path_argument, nargs="+", help="a *.cubin file, or a folder of them"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=path_argument, required=True, help="where the archives and manifest.json are added"
    )


def run(args: argparse.Namespace) -> CommandOutput:
    written = pack(args.cubins, args.out)
    summary = f"{counted(len(written.names), 'archive')} added to {args.out / MANIFEST}"
    return findings_output(
        written.problems,
        written.warnings,
        summary if written.names else "nothing was written",
        {"archives": written.names},
    )
