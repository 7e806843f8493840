# PYTHON_ARGCOMPLETE_OK
"""Picks the subcommand, runs it, and turns whatever happens into text or JSON and an exit status."""

import argparse
import gc
import importlib
import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from ci_bot import __version__
from ci_bot.cli.output import CommandOutput, failure, printable
from ci_bot.errors import BotError, EnvironmentFault, InputError, quoted, suggestion

SCHEMA_VERSION = 1
INTERRUPTED = 130

SUBCOMMANDS = {
    "init": "install the workflows, and write a matrix and a policy",
    "doctor": "check this machine and this repository",
    "local": "run a comment's whole pipeline on this machine",
    "plan": "show the jobs that a comment asks for",
    "build": "build jobs in the working tree, with no gate",
    "verify": "check archives, cubins, libraries, programs and wheels from their bytes",
    "archs": "read an arch list, and spell it for another tool",
    "pack": "turn cubins into archives and a manifest",
    "embed": "turn archives into a C++ header and source",
    "cache": "show or clear the compile cache",
    "completion": "print the script that completes ci-bot in a shell",
    "event": "handle a GitHub event; the action calls this",
}
_EXAMPLES = """\
ci-bot init --action OWNER/REPO@REF   adopt the bot in this repository
ci-bot local "/bot run"               try the matrix here, before pushing
ci-bot verify dist/*.whl              list the GPU code in a wheel"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: str) -> None:
        if action.choices is not None and value not in action.choices:
            raise InputError(f"unknown {action.dest} {quoted(value)}. {suggestion(value, action.choices)}")


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    # No defaults, so that a flag given before the subcommand is not overwritten after it.
    unset = argparse.SUPPRESS
    parser.add_argument("-C", dest="folder", metavar="DIR", type=Path, default=unset, help="run as if started in DIR")
    parser.add_argument("--json", action="store_true", default=unset, help="print JSON in place of text")


def _epilog(examples: str) -> str:
    return "examples:\n" + "".join(f"  {line}\n" for line in examples.splitlines())


def _load(subcommand: str) -> ModuleType:
    name = f"ci_bot.cli.{subcommand}"
    if name not in sys.modules:
        # What an import makes is never garbage, and looking through it costs a tenth of a warm build.
        gc.disable()
        importlib.import_module(name)
        gc.freeze()
        gc.enable()
    return sys.modules[name]


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    raw = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="ci-bot",
        description="Build, verify and gate a CUDA arch matrix.",
        epilog=_epilog(_EXAMPLES),
        formatter_class=raw,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ci-bot {__version__}")
    _add_common_flags(parser)
    subparsers = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND", required=True)
    completing = "_ARGCOMPLETE" in os.environ
    words = os.environ.get("COMP_LINE", "").split() if completing else argv
    for name, summary in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, formatter_class=raw, allow_abbrev=False
        )
        # Importing every subcommand's libraries would cost most of a second.
        if name in words:
            module = _load(name)
            subparser.epilog = _epilog(module.EXAMPLES)
            subparser.set_defaults(run=module.run)
            module.add_arguments(subparser)
            _add_common_flags(subparser)
    if completing:
        import argcomplete

        argcomplete.autocomplete(parser)
    args, unknown = parser.parse_known_args(argv, argparse.Namespace(folder=Path(), json=False))
    for word in unknown:
        flags = subparsers.choices[args.subcommand]._option_string_actions
        remedy = suggestion(word, flags) if word.startswith("-") else "Put quotes around an argument with spaces."
        raise InputError(f"{args.subcommand} does not take {quoted(word)}. {remedy}")
    return args


def _run(argv: Sequence[str]) -> CommandOutput:
    args = _parse(argv)
    try:
        os.chdir(args.folder)
    except OSError as error:
        raise InputError(f"-C {args.folder}: {error.strerror}. Name a folder that exists.") from None
    output: CommandOutput = args.run(args)
    return output


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    # A cancelled job and a closed terminal clean up just as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        output = _run(argv)
    except BotError as error:
        output = failure(str(error), error.exit_status)
    except KeyboardInterrupt:
        output = failure("interrupted.", INTERRUPTED)
    except OSError as error:
        output = failure(
            f"{error.filename or 'this machine'}: {error.strerror or error}. Check the path, and its disk.",
            EnvironmentFault.exit_status,
        )
    except Exception as error:
        if os.environ.get("CI_BOT_TRACEBACK"):
            raise
        message = f"a bug in the bot: {error!r}. Please report it, with the output under CI_BOT_TRACEBACK=1."
        output = failure(message, EnvironmentFault.exit_status)
    _print(output, as_json="--json" in argv)
    return output.exit_status


def _print(output: CommandOutput, *, as_json: bool) -> None:
    if as_json:
        # The same JSON, in which an Actions runner finds no command.
        text = json.dumps({"schema_version": SCHEMA_VERSION, **output.data}, indent=2).replace("##[", "##\\u005b")
    else:
        text = printable(output.text)
    try:
        if text:
            print(text, flush=True)
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
