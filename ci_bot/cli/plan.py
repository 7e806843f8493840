"""`ci-bot plan` lists the jobs that a comment would start, and runs none of them."""

import argparse
from pathlib import Path

from ci_bot.bot import Bot
from ci_bot.cli.files import add_file_flags, located
from ci_bot.cli.output import CommandOutput, table, warn
from ci_bot.commands.parse import parse_comment
from ci_bot.commands.types import Command, RunCommand, SkipCommand
from ci_bot.configuration import ConfigPaths
from ci_bot.errors import counted
from ci_bot.forges.local.forge import PULL_NUMBER, LocalForge
from ci_bot.gate.reuse import decide_reuse
from ci_bot.git import Repository
from ci_bot.model.archlist import as_torch
from ci_bot.model.job import Job
from ci_bot.model.required import check_names
from ci_bot.pipeline.facts import choose_jobs
from ci_bot.pipeline.plan import job_starts

EXAMPLES = """\
ci-bot plan                          the jobs of /bot run, and the runners that they go to
ci-bot plan "/bot run --post-merge"
ci-bot plan --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("comment", metavar="COMMENT", nargs="?", help='default: "/bot run"')
    add_file_flags(parser)


def run(args: argparse.Namespace) -> CommandOutput:
    repository = Repository.containing(Path.cwd())
    paths = ConfigPaths(located(args.matrix, repository.root), located(args.policy, repository.root))
    # This uses the policy's runners and not this machine, so that the jobs and their fingerprints are as on GitHub.
    forge = LocalForge(repository, this_machine=None, paths=paths)
    bot = Bot(forge, forge.head, paths, run_id=0)
    comment = f"{bot.policy.prefix} run" if args.comment is None else args.comment
    command = parse_comment(
        comment, bot.policy.prefix, bot.config.jobs_of(forge.head, bot.config.pin(None)).scope_names
    )
    if command is None:
        return CommandOutput(
            f"This holds no command: one starts a line with {bot.policy.prefix}.", {"command": None, "jobs": []}
        )
    jobs = _jobs(bot, forge, command)
    data = {
        "command": _command_data(command),
        "jobs": [_job_data(job) for job in jobs],
    }
    rows = [(job.id, job.runner.name, _steps(job), job.fingerprint) for job in jobs]
    heading = f"{command.line}: {counted(len(jobs), 'job')}"
    return CommandOutput(
        "\n\n".join([heading, *([table([("Job", "Runner", "Does", "Fingerprint"), *rows])] if jobs else [])]), data
    )


def _jobs(bot: Bot, forge: LocalForge, command: Command) -> list[Job]:
    """The jobs that the command would start if nothing had run before."""
    commit_jobs = bot.config.jobs_of(forge.head, bot.config.pin(forge.merge_base(forge.pull(PULL_NUMBER))))
    if isinstance(command, RunCommand):
        facts = choose_jobs(commit_jobs, command, command.tiers)
        warn(commit_jobs.warnings)
        decisions = decide_reuse(facts)
        stranded = [decision.job for decision in decisions if decision.reason.cause == "no runner"]
        causes = (job.no_runner or f"No runner can take the build of {job.whole_id}." for job in stranded)
        warn(f"{cause} The job is advisory, so the others start without it." for cause in dict.fromkeys(causes))
        unchanged = (decision for decision in decisions if decision.reason.cause == "as on the base")
        warn(f"{each.job.id} would not start, because {each.reason.describe()}." for each in unchanged)
        return [start.job for start in job_starts(decisions, kept_outputs={})]
    if isinstance(command, SkipCommand) and command.job_patterns:
        check_names(command.job_patterns, commit_jobs.jobs())
    return []


def _command_data(command: Command) -> dict[str, object]:
    return {
        "verb": command.verb,
        "fail_fast": command.fail_fast if isinstance(command, RunCommand) else True,
        "reason": command.reason if isinstance(command, SkipCommand) else None,
    }


def _job_data(job: Job) -> dict[str, object]:
    return {
        "id": job.id,
        "target": job.target,
        "arch": job.archs[0].dotted if job.per_arch else None,
        "archs": as_torch(job.archs),
        "runner": job.runner.name,
        "labels": job.runner.labels,
        "gpus": job.gpus,
        "needs": job.needs and job.needs.id,
        "fingerprint": job.fingerprint,
        "required": not job.is_advisory,
        "shard": job.shard,
        "shards": job.shards,
    }


def _steps(job: Job) -> str:
    recipe = job.recipe
    steps = [
        job.needs and f"needs {job.needs.id}",
        recipe.sources and (job.options.compiler or recipe.compiler),
        recipe.command and "command",
        recipe.archives and "archives",
        recipe.test and (f"test on {counted(job.gpus, 'GPU')}" if job.gpus else "test"),
        recipe.bench and f"bench on {counted(job.gpus, 'GPU')}",
        job.untested and "not tested",
        job.is_advisory and ("of the base" if job.base_commit else "advisory"),
    ]
    return ", ".join(step for step in steps if isinstance(step, str) and step)
