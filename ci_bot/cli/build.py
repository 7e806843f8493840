"""`ci-bot build`: builds the matrix's jobs in the working tree, with no tests and no gate."""

import argparse
import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_bot import yamlfile
from ci_bot.cli.files import add_file_flags, located
from ci_bot.cli.output import CommandOutput, warn
from ci_bot.cli.progress import following
from ci_bot.cli.results import annotate, job_data, job_text, times_text
from ci_bot.compile.build import check_compilers
from ci_bot.compile.cache import cache_folder
from ci_bot.errors import InputError, listed, quoted
from ci_bot.forges.local.scratch import scratch_folder
from ci_bot.git import Repository
from ci_bot.matrix.definitions import required_definitions
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import jobs_for_build
from ci_bot.matrix.patterns import check_patterns
from ci_bot.matrix.schema import MATRIX_FILE, REQUIRED, Matrix, load_matrix
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.job import Job
from ci_bot.model.required import check_names, is_named
from ci_bot.model.result import JobResult
from ci_bot.model.tree import Tree
from ci_bot.options import options_from_environment
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.run import run_jobs
from ci_bot.worker.source import CommitSource, WorkingTree

_log = logging.getLogger(__name__)

EXAMPLES = """\
ci-bot build --out cubins                     every job's build, without its test
ci-bot build "gemm-*" --against origin/main   what this change does to each kernel
TORCH_CUDA_ARCH_LIST=9.0a CI_BOT_DUMP=sass ci-bot build gemm"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", metavar="JOB-GLOB", nargs="*", help="job ids or targets; default: all")
    parser.add_argument("--tier", metavar="NAME", help="build this tier's jobs; default: a pull request's")
    parser.add_argument("--out", metavar="DIR", type=Path, help="gets a folder per job; default: .ci-bot/out")
    parser.add_argument("-j", dest="parallelism", metavar="N", type=int, help="compiles at once; default: every core")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the compile cache")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first error")
    parser.add_argument("--detailed-log", action="store_true", help="print each command and all its output")
    parser.add_argument("--against", metavar="REV", help="compare each kernel with its build in this revision")
    add_file_flags(parser, policy=False)


def run(args: argparse.Namespace) -> CommandOutput:
    if args.parallelism is not None and args.parallelism < 1:
        raise InputError(f"-j {args.parallelism} would compile nothing. Give 1 or more.")
    root = _project_root(Path.cwd())
    file = located(args.matrix, root)
    matrix = load_matrix(yamlfile.read(root / file, file), file)
    out, tree = args.out or Repository(root).state_folder() / "out", WorkingTree(root)
    if file_in_the_way := next(filter(os.path.isfile, (out, *out.parents)), None):
        raise InputError(f"--out {out}: {file_in_the_way} is a file. Name a folder.")
    check_patterns(matrix, files := tree.tree(out))
    warn(matrix_warnings(_with_list_from_environment(matrix), files))
    _check_tier(matrix, args.tier or REQUIRED, args.jobs)
    jobs = _chosen_jobs(_build_only_jobs(matrix, args), args.jobs)
    revision = _resolve_commit(root, args.against) if args.against else None
    results = _build(jobs, tree, out, args, RunnerLimits(out_may_hold_user_files=args.out is not None))

    if os.environ.get("GITHUB_ACTIONS") == "true":
        annotate(results)
    texts = ["\n".join(map(_result_text, results)), f"The jobs' folders are in {out}."]
    if not args.detailed_log and any(result.uncompiled for result in results):
        texts[-1] += " Add --detailed-log to see all that the compilers said."
    data: dict[str, object] = {"jobs": [job_data(result) for result in results]}
    if times := [time for result in results for time in result.compile_times]:
        texts.append(times_text(times))
    if revision:
        from ci_bot.cli.kernels import compare

        before = _build_revision(Repository(root), revision, matrix, {job.id for job in jobs}, args)
        text, data["kernels"] = compare(before, results, args.against)
        texts.append(text)
    # Whoever builds advisory jobs alone wants to know how those did.
    deciding = {job.id for job in jobs if not job.is_advisory} or {job.id for job in jobs}
    if excused := [result.job_id for result in results if result.state == "failed" and result.job_id not in deciding]:
        texts.append(f"These failures are advisory, and do not decide the exit status: {listed(excused)}.")
    faults = {result.fault for result in results if result.state == "failed" and result.job_id in deciding}
    return CommandOutput("\n\n".join(texts), data, 0 if not faults else 3 if faults == {"runner"} else 1)


def _project_root(here: Path) -> Path:
    """The nearest folder, from `here` upward, that holds a matrix or a `.git`.

    Looking for the matrix lets a project that lies inside another project's repository build by itself.
    """
    marks = (MATRIX_FILE, ".git")
    return next((folder for folder in (here, *here.parents) if any((folder / mark).exists() for mark in marks)), here)


def _result_text(result: JobResult) -> str:
    """The job's result as text. Unless a source failed to compile, the end of the failed command's log follows."""
    tail = [] if result.uncompiled else result.log_tail.splitlines()
    return "\n  | ".join([job_text(result), *tail])


def _check_tier(matrix: Matrix, tier: str, patterns: Sequence[str]) -> None:
    """Refuses a tier that the matrix lacks, and the name of a target that is only in other tiers."""
    if tier != REQUIRED:
        matrix.check_has_tier(tier)
    for name, target in matrix.targets.items():
        if name in patterns and not target.is_in(tier):
            raise matrix.error(name, "tiers", f"{name} is only in these tiers. Add `--tier {target.tiers[0]}`.")


def _with_list_from_environment(matrix: Matrix) -> Matrix:
    """If TORCH_CUDA_ARCH_LIST is set in the environment, it replaces the matrix's own list."""
    if text := os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip():
        _log.debug("TORCH_CUDA_ARCH_LIST is set in the environment, and replaces the list in %s.", matrix.places.file)
        try:
            return replace(matrix, archs=parse_arch_list(text))
        except InputError as error:
            raise InputError(f"TORCH_CUDA_ARCH_LIST in the environment: {error}") from None
    return matrix


def _build_only_jobs(matrix: Matrix, args: argparse.Namespace) -> list[Job]:
    # The revision of `--against` may be from before the tier, and then its required list stands in.
    tier = args.tier if args.tier in matrix.tiers else REQUIRED
    # Targets that only test are left out before the matrix is expanded. Otherwise one of them could be refused for
    # needing a build whose architecture the environment's arch list does not have.
    builders = {name: target for name, target in matrix.targets.items() if target.builds}
    if not builders:
        raise matrix.places.error(
            ("targets",), "every target only tests, so there is nothing to build. Use `ci-bot local`."
        )
    # Nothing is tested here, so shards must not count toward the limit on the number of jobs.
    plain = {"tiers": (), "shards": 1}
    targets = {name: target.model_copy(update=plain) for name, target in builders.items() if target.is_in(tier)}
    if not targets:
        name, target = next(iter(builders.items()))
        raise matrix.error(name, "tiers", f"only other tiers build anything. Add `--tier {target.tiers[0]}`.")
    building = _with_list_from_environment(replace(matrix, archs=matrix.arch_lists[tier], targets=targets))
    options = replace(options_from_environment(os.environ), detailed_log=args.detailed_log)
    return jobs_for_build(building, required_definitions(building), options)


def _chosen_jobs(jobs: Sequence[Job], patterns: Sequence[str]) -> list[Job]:
    """The jobs that the patterns name, and the jobs that those need. With no pattern, all jobs."""
    check_names(patterns, jobs)
    return _with_needed(jobs, {job.id for job in jobs if not patterns or any(is_named(glob, job) for glob in patterns)})


def _with_needed(jobs: Sequence[Job], ids: set[str]) -> list[Job]:
    needed = {job.needs.id for job in jobs if job.needs and job.id in ids}
    return [job for job in jobs if job.id in ids or job.id in needed]


def _build(
    jobs: Sequence[Job], source: WorkingTree | CommitSource, out: Path, args: argparse.Namespace, limits: RunnerLimits
) -> list[JobResult]:
    check_compilers(jobs)
    cache = None if args.no_cache else cache_folder(os.environ, fork=False)
    with following(jobs) as listener:
        return run_jobs(
            jobs,
            source,
            out,
            fail_fast=args.fail_fast,
            parallelism=args.parallelism,
            cache=cache,
            listener=listener,
            host=limits,
        )


def _resolve_commit(root: Path, name: str) -> str:
    repository = Repository.containing(root)
    if repository.root != root:
        raise InputError(f"--against needs the matrix at the repository's root. Run it in {repository.root}.")
    commit = repository.resolve(f"{name}^{{commit}}")
    if commit is None:
        raise InputError(
            f"--against: {quoted(name)} is not a commit of this repository. Name a branch, a tag or an id."
        )
    return commit


def _build_revision(
    repository: Repository, commit: str, current: Matrix, ids: set[str], args: argparse.Namespace
) -> list[JobResult]:
    """Builds the jobs with these ids at another commit, for `--against`.

    The jobs are defined by that commit's own matrix, or by the current one if the commit has none.
    """
    file = current.places.file
    content = None if Path(file).is_absolute() else repository.read(commit, file)
    try:
        jobs = _build_only_jobs(load_matrix(content, file) if content else current, args)
    except InputError as error:
        raise InputError(f"--against {args.against}: {error}") from None
    fingerprinted = Fingerprinter(Tree(repository.tree(commit)), commit).stamp(_with_needed(jobs, ids))
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as out:
        return _build(
            fingerprinted, CommitSource(repository, commit, scratch_folder(repository)), Path(out), args, RunnerLimits()
        )
