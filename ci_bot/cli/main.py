# PYTHON_ARGCOMPLETE_OK
"""The entry point of `ci-bot`. It runs one subcommand, prints its text or JSON, and returns its exit status.

Every error is caught here and becomes one message.
"""

import argparse
import gc
import importlib
import json
import os
import signal
import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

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
    """A parser whose complaints are `InputError`s, which suggest the nearest valid word where there is one."""

    def __init__(self, **settings: Any) -> None:
        #: Every flag that this parser takes, such as "--json".
        self.flags: list[str] = []
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        action = super().add_argument(*names, **settings)
        self.flags += action.option_strings
        if action.choices is not None:
            # argparse converts a value before it looks at the choices, so this check comes before its own.
            action.type = partial(_check_choice, action.dest, list(action.choices))
        return action

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _check_choice(what: str, choices: Collection[str], word: str) -> str:
    if word not in choices:
        raise InputError(f"unknown {what} {quoted(word)}. {suggestion(word, choices)}")
    return word


def _check_subcommand(argv: Sequence[str]) -> None:
    """Suggests the nearest subcommand if the first word after the common flags is not one."""
    parser = _Parser(prog="ci-bot", add_help=False)
    _add_common_flags(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER)
    if words := parser.parse_known_args(argv)[0].words:
        _check_choice("subcommand", SUBCOMMANDS, words[0])


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    # These flags are accepted before and after the subcommand. They have no defaults, because the subcommand's default
    # would overwrite a value that was given before it.
    unset = argparse.SUPPRESS
    parser.add_argument("-C", dest="folder", metavar="DIR", type=Path, default=unset, help="run as if started in DIR")
    parser.add_argument("--json", action="store_true", default=unset, help="print JSON in place of text")
    parser.add_argument(
        "-v", "--verbose", action="store_true", default=unset, help="log each request and decision on standard error"
    )


def _epilog(examples: str) -> str:
    return "examples:\n" + "".join(f"  {line}\n" for line in examples.splitlines())


def _import_subcommand(subcommand: str) -> ModuleType:
    name = f"ci_bot.cli.{subcommand}"
    if name not in sys.modules:
        # Importing makes many objects and almost no garbage. Pausing the garbage collector, and then freezing those
        # objects so that it never looks at them, saves 5% of the CPU time of a warm `build` and 12% of `plan`.
        gc.disable()
        importlib.import_module(name)
        gc.freeze()
        gc.enable()
    return sys.modules[name]


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="ci-bot", description="Build, verify and gate a CUDA arch matrix.", epilog=_epilog(_EXAMPLES))
    parser.add_argument("--version", action="version", version=f"ci-bot {__version__}")
    _add_common_flags(parser)
    subparsers = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND", required=True)
    completing = "_ARGCOMPLETE" in os.environ
    words = os.environ.get("COMP_LINE", "").split() if completing else argv
    for name, summary in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        # Only a subcommand that is named is imported. Importing the libraries of them all would take most of a second.
        if name in words:
            module = _import_subcommand(name)
            subparser.epilog = _epilog(module.EXAMPLES)
            subparser.set_defaults(run=module.run)
            module.add_arguments(subparser)
            _add_common_flags(subparser)
    if completing:
        import argcomplete

        argcomplete.autocomplete(parser)
    try:
        args, unknown = parser.parse_known_args(argv, argparse.Namespace(folder=Path(), json=False, verbose=False))
    except InputError:
        _check_subcommand(argv)
        raise
    if unknown:
        word, flags = unknown[0], subparsers.choices[args.subcommand].flags
        remedy = suggestion(word, flags) if word.startswith("-") else "Put quotes around an argument with spaces."
        raise InputError(f"{args.subcommand} does not take {quoted(word)}. {remedy}")
    return args


def _run(argv: Sequence[str]) -> CommandOutput:
    args = _parse(argv)
    try:
        os.chdir(args.folder)
    except OSError as error:
        raise InputError(f"-C {args.folder}: {error.strerror}. Name a folder that exists.") from None
    run: Callable[[argparse.Namespace], CommandOutput] = args.run
    # An Actions runner sets RUNNER_DEBUG to 1 in a run that has "Enable debug logging" on.
    if not args.verbose and os.environ.get("RUNNER_DEBUG") != "1":
        return run(args)
    import logging

    from ci_bot.cli.debug_log import debug_log

    with debug_log():
        logging.getLogger(__name__).debug("ci-bot %s runs `%s` in %s.", __version__, args.subcommand, Path.cwd())
        return run(args)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    # Cancelling a job sends SIGTERM, and closing a terminal sends SIGHUP. Both are made to raise KeyboardInterrupt, so
    # that the bot cleans up as it does after Ctrl-C. Under `nohup`, SIGHUP stays ignored.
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
        # An Actions runner takes "##[" anywhere in a line for a command. The escape hides it, and means the same.
        text = json.dumps({"schema_version": SCHEMA_VERSION, **output.data}, indent=2).replace("##[", "##\\u005b")
    else:
        text = printable(output.text)
    try:
        if text:
            print(text, flush=True)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would complain again when it flushes at exit, so the
        # rest goes to /dev/null.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
