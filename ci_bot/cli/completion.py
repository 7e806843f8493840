"""`ci-bot completion`: prints the script that gives a shell tab completion for `ci-bot`."""

import argparse

from argcomplete.shell_integration import shellcode

from ci_bot.cli.output import CommandOutput

EXAMPLES = """\
eval "$(ci-bot completion bash)"   in ~/.bashrc
eval "$(ci-bot completion zsh)"    in ~/.zshrc, after compinit
ci-bot completion fish > ~/.config/fish/completions/ci-bot.fish"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=["bash", "zsh", "fish"], help="bash, zsh or fish")


def run(args: argparse.Namespace) -> CommandOutput:
    script = shellcode(["ci-bot"], shell=args.shell)
    return CommandOutput(script, {"shell": args.shell, "script": script})
