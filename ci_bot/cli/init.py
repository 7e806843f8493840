"""`ci-bot init`: writes the matrix, the policy and the workflows into a repository, or upgrades the workflows."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from ci_bot.cli.output import CommandOutput, table
from ci_bot.git import Repository
from ci_bot.model.archlist import as_torch
from ci_bot.onboarding.arch_choice import ArchChoice
from ci_bot.onboarding.draft import by_reason
from ci_bot.onboarding.install import Installation, install
from ci_bot.onboarding.workflows import NIGHTLY

EXAMPLES = """\
ci-bot init --action OWNER/REPO@COMMIT   write the matrix, the policy and the workflows
ci-bot init                              the two files alone; or upgrade the workflows that are there"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--action", metavar="OWNER/REPO@REF", help="the bot's repository on GitHub, and the commit for workflows to use"
    )


def run(args: argparse.Namespace) -> CommandOutput:
    installation = install(Repository.containing(Path.cwd()), args.action, lambda line: print(line, file=sys.stderr))
    steps, archs = _next_steps(installation), installation.arch_list
    sections = [
        table([(change.state, change.path) for change in installation.changes]),
        *(change.diff for change in installation.changes if change.diff),
        _section("Architectures:", _describe(archs) if archs else []),
        _section("Left out of the matrix:", by_reason(installation.left_out)),
        _section("Warnings:", [str(warning) for warning in installation.warnings]),
        _section("Next steps:", [f"{number}. {step}" for number, step in enumerate(steps, 1)]),
    ]
    data = {
        "files": [asdict(change) for change in installation.changes],
        "archs": archs and {"list": as_torch(archs.archs), "origin": archs.origin, "others": archs.others},
        "left_out": [{"path": path, "reason": reason} for path, reason in installation.left_out.items()],
        "warnings": [{"path": each.path, "line": each.line, "message": each.message} for each in installation.warnings],
        "next_steps": steps,
    }
    return CommandOutput("\n\n".join(filter(None, sections)), data)


def _describe(archs: ArchChoice) -> list[str]:
    return [f'"{as_torch(archs.archs)}". {archs.origin}', *(f"Also seen: {other}" for other in archs.others)]


def _section(heading: str, lines: list[str]) -> str:
    return "\n  ".join([heading, *lines]) if lines else ""


def _next_steps(installation: Installation) -> list[str]:
    states = {change.state for change in installation.changes}
    # A new nightly workflow does not make this a first installation. Version 0.1.0 had none, so an upgrade from it
    # creates that file too.
    is_first_installation = any(
        change.state == "created" and not change.path.endswith(NIGHTLY) for change in installation.changes
    )
    if installation.action and not is_first_installation:
        has_changed = states & {"upgraded", "created"}
        commit = ["Commit the changes, and merge them into the default branch."] if has_changed else []
        return [*commit, "Check the machine and the repository: ci-bot doctor"]
    get_workflows = ["Get the workflows: ci-bot init --action OWNER/REPO@COMMIT (the bot's repository on GitHub)"]
    return [
        'Read arch_matrix.yaml, and try it here: ci-bot local "/bot run"',
        *([] if installation.action else get_workflows),
        "Commit these files, and merge them into the default branch: GitHub runs comments' workflows only from there.",
        "Comment `/bot run` on a pull request. Then require its status, by default gpu-ci, in the branch's protection.",
        "To test on GPUs, run `ci-bot doctor` on each runner, and paste its entry into config/ci-bot.yaml.",
    ]
