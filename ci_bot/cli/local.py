"""`ci-bot local` carries out a comment on this machine, with the working tree as the pull request."""

import argparse
import os
import re
import sys
from pathlib import Path

from ci_bot.cli.files import add_file_flags, located
from ci_bot.cli.output import CommandOutput, failure, warn
from ci_bot.cli.progress import following
from ci_bot.cli.results import annotate, tests_data
from ci_bot.configuration import ConfigPaths
from ci_bot.forges.local.forge import LocalForge
from ci_bot.forges.local.runner import this_machine
from ci_bot.forges.local.session import LocalResponse, comment_locally
from ci_bot.git import Repository

EXAMPLES = """\
ci-bot local "/bot run"                             what a pull request of the working tree would get
ci-bot local "/bot run --stage-list gemm-sm_90a"    one job
ci-bot local "/bot help"                            every command"""
_STATE_IF_NOT_RUN_NOW = {"passed": "reused", "failed": "not_run", "running": "not_run"}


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
    text, report = answer.response.text, answer.response.report
    if report and os.environ.get("GITHUB_ACTIONS") == "true":
        annotate(row.result for row in report.rows if row.result)
    data = {
        "commit": report.commit if report else None,
        "gate": {"state": answer.gate.state, "description": answer.gate.description},
        "jobs": _jobs(answer),
        "comment": text,
    }
    if answer.refusal:
        return failure(str(answer.refusal), answer.refusal.exit_status, data)
    if sys.stdout.isatty() and not args.json:
        text = _draw(text)
    return CommandOutput(text.rstrip(), data, int(report is not None and report.has_failed))


def _jobs(answer: LocalResponse) -> list[dict[str, object]]:
    """The jobs for `--json`. A job's state is `passed` or `failed` only if this very command ran it."""
    if (report := answer.response.report) is None:
        return []
    jobs: list[dict[str, object]] = []
    for row in report.rows:
        ran_now = row.record is not None and row.record.run_id == answer.run_id
        state = row.state if ran_now else _STATE_IF_NOT_RUN_NOW.get(row.state, row.state)
        is_required = not row.job.is_advisory
        facts = {"id": row.job.id, "state": state, "reason": report.reason_of(row), "required": is_required}
        jobs.append(facts | tests_data(row.result))
    return jobs


def _draw(markdown: str) -> str:
    from rich.console import Console
    from rich.markdown import Markdown

    # A terminal cannot follow a link to a path, and the grid has no room to spell it out.
    in_tables = re.sub(r"(?m)^\|.*$", lambda row: re.sub(r"\[([^]`]*)\]\([^)]*\)", r"\1", row[0]), markdown)
    # Nor can it fold, so the title of a fold becomes a heading.
    unfolded = re.sub(r"(?m)^<details><summary>(.*)</summary>$", r"#### \1", in_tables)
    Console().print(Markdown(unfolded, hyperlinks=False, code_theme="ansi_dark"))
    return ""
