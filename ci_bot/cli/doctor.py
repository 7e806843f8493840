"""`ci-bot doctor`: checks this machine and this repository, and prints what is missing."""

import argparse
import json
import os
from pathlib import Path

from ci_bot.cli.files import add_file_flags, located
from ci_bot.cli.output import CommandOutput, table
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.git import Repository
from ci_bot.model.runner import Runner
from ci_bot.onboarding.finding import Finding
from ci_bot.onboarding.machine import check_machine
from ci_bot.onboarding.repository import check_repository

EXAMPLES = """\
ci-bot doctor                                   on a runner, it prints the entry for the policy
GITHUB_TOKEN=$(gh auth token) ci-bot doctor     also asks GitHub whether the gate is required
ci-bot doctor --launcher "srun --gpus={gpus}"   on a login node, it checks a GPU of the cluster"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launcher", metavar="COMMAND", help="try this launcher, and check the GPU that it gives")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> CommandOutput:
    machine = check_machine(args.launcher)
    findings = [*machine.findings, *_repository_findings(args)]
    toolkit, runner = machine.toolkit, machine.runner
    text = (
        f"{table([(finding.state, finding.check, finding.message) for finding in findings])}\n\n"
        f"To send jobs to this machine, register it as a runner with the label {runner.name}, "
        f"and add this under `runners:` in {args.policy}:\n  - {_runner_as_yaml(runner)}"
    )
    exit_status = max(finding.exit_status for finding in findings)
    data = {
        "ok": not exit_status,
        "checks": [{"name": each.check, "state": each.state, "message": each.message} for each in findings],
        "toolkit": toolkit and {"version": toolkit.version, "path": str(toolkit.home)},
        "runner": runner.model_dump(exclude_unset=True),
    }
    return CommandOutput(text, data, exit_status)


def _repository_findings(args: argparse.Namespace) -> list[Finding]:
    try:
        repository = Repository.containing(Path.cwd())
    except BotError as error:
        return [Finding("repository", "not checked", str(error))]
    matrix_file, policy_file = (located(given, repository.root) for given in (args.matrix, args.policy))
    return list(check_repository(repository, matrix_file, policy_file, _required_checks))


def _runner_as_yaml(runner: Runner) -> str:
    """The runner as one line of YAML, to paste under `runners:` in the policy."""
    gpus = f' arch: "{runner.arch}", gpus: {runner.gpus},' if runner.arch else ""
    launcher = f", launcher: {json.dumps(runner.launcher)}" if runner.launcher else ""
    return f"{{name: {runner.name},{gpus} labels: [{', '.join(runner.labels)}]{launcher}}}"


def _required_checks(repository: str) -> list[str]:
    if not os.environ.get("GITHUB_TOKEN"):
        raise EnvironmentFault("asking GitHub needs a token. Set GITHUB_TOKEN.")
    from ci_bot.forges.github.protection import required_checks

    return required_checks(os.environ, repository)
