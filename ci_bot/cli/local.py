"""`ci-bot local`"""

import argparse
import os
import re
import sys
from pathlib import Path

from ci_bot.cli.files import add_file_flags, located
from ci_bot.cli.output import CommandOutput, failure, warn
from ci_bot.cli.progress import following
from ci_bot.cli.results import annotate
from ci_bot.forges.local.forge import LocalForge
from ci_bot.forges.local.runner import this_machine
from ci_bot.forges.local.session import LocalResponse, comment_locally
from ci_bot.git import Repository
from ci_bot.configuration import ConfigPaths

EXAMPLES = """\
ci-bot local "/bot run"                             what a pull request of the working tree would get
ci-bot local "/bot run --stage-list gemm-sm_90a"    one job
ci-bot local "/bot help"                            every command"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("comment", metavar="COMMENT", help="a comment, as on a pull request, in quotes")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> CommandOutput:
    repository = Repository.containing(Path.cwd())
    files = ConfigPaths(located(args.matrix, repository.root), located(args.policy, repository.root))
    forge = LocalForge(repository, this_machine(), files)
    warn(
        f"the submodule {path} has edits that are not committed. They count here, and would not on GitHub."
        for path in forge.snapshot.edited
    )
    answer = comment_locally(forge, files, args.comment, following)
    text, board = answer.outcome.text, answer.outcome.board
    if board and os.environ.get("GITHUB_ACTIONS") == "true":
        annotate(line.result for line in board.lines if line.result)
    data = {
        "commit": board.commit if board else None,
        "gate": {"state": answer.gate.state, "description": answer.gate.description},
        "jobs": _jobs(answer),
        "comment": text,
    }
    if answer.refusal:
        return failure(str(answer.refusal), answer.refusal.exit_status, data)
    if sys.stdout.isatty() and not args.json:
        text = _draw(text)
    return CommandOutput(text.rstrip(), data, int(board is not None and board.has_failed))


def _jobs(answer: LocalResponse) -> list[dict[str, str]]:
    """`passed` and `failed` are only for what this command ran."""
    jobs = []
    for line in answer.outcome.board.lines if answer.outcome.board else []:
        ran_now = line.record is not None and line.record.run_id == answer.run_id
        state = (
            line.state
            if ran_now
            else {"passed": "reused", "failed": "not_run", "running": "not_run"}.get(line.state, line.state)
        )
        jobs.append({"id": line.item.id, "state": state})
    return jobs


def _draw(markdown: str) -> str:
    from rich.console import Console
    from rich.markdown import Markdown

    # A terminal cannot follow a link to a path, and the grid has no room to spell it out.
    in_tables = re.sub(r"(?m)^\|.*$", lambda row: re.sub(r"\[([^]`]*)\]\([^)]*\)", r"\1", row[0]), markdown)
    Console().print(Markdown(in_tables, hyperlinks=False, code_theme="ansi_dark"))
    return ""
