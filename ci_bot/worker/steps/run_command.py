"""Runs the target's `command`, which is the project's own build, and checks the `outputs` that it wrote."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_bot import globs
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.scan import scan
from ci_bot.errors import listed, quoted
from ci_bot.model.image import Problem
from ci_bot.worker.budgets import require_within_budgets
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.matching import match_files
from ci_bot.worker.running_job import RunningJob

# This date is older than any source, and a zip file can still hold it.
_LONG_AGO_NS = 20 * 365 * 24 * 3600 * 10**9
_SOURCE = re.compile(
    r"(\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|py|pyx|sh|mk|cmake|in)|[Mm]akefile|CMakeLists\.txt)$"
)


def run(running: RunningJob) -> None:
    recipe, root = running.job.recipe, running.workspace.root
    assert recipe.command
    with _backdate_outputs(recipe.outputs, root, running.out, running.workspace.paths) as not_rewritten:
        running.run_script("command", recipe.command)
    if recipe.outputs:
        running.announce("checking outputs")
        outputs = _written_outputs(recipe.outputs, root, running.out, not_rewritten)
        _check_gpu_code(running, outputs)
        running.folder.add_flat(root, outputs, "outputs")
    else:
        running.add_warnings([Problem("the target has no `outputs`, so nothing that it built was checked.")])
    running.folder.add_unlisted()


@contextmanager
def _backdate_outputs(patterns: Sequence[str], root: Path, out: Path, inputs: Sequence[str]) -> Iterator[set[str]]:
    """Gives the outputs that already exist a very old date while the build runs, so that make writes them again.

    When the block ends, the yielded set holds the files that the build did not write, and those get their dates back.

    Deleting the files would also force a build, but in a working tree they may be the user's only copy. A source that
    lies among the outputs keeps its date. Otherwise make would take an old object file for newer than an edited source.
    """
    before = {}
    not_rewritten: set[str] = set()
    sources = set(filter(_SOURCE.search, inputs)).difference(patterns) if patterns else set()
    try:
        for path in set(match_files(patterns, root, out).files.values()):
            status = (root / path).stat()
            with suppress(PermissionError):
                if path not in sources:
                    os.utime(root / path, ns=(status.st_atime_ns, _LONG_AGO_NS))
            before[path] = status, _inode_size_and_date(root / path)
        yield not_rewritten
    finally:
        for path, (status, as_backdated) in before.items():
            with suppress(OSError):
                if _inode_size_and_date(root / path) == as_backdated:
                    not_rewritten.add(path)
                    os.utime(root / path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _inode_size_and_date(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _written_outputs(patterns: Sequence[str], root: Path, out: Path, not_rewritten: set[str]) -> dict[str, str]:
    """Maps each output that the build wrote to the file that it is or links to. Each pattern must match one."""
    matches = match_files(patterns, root, out)
    written = {path: real for path, real in matches.files.items() if real not in not_rewritten}
    problems = [Problem("this output links out of the checkout. Copy the file in.", path) for path in matches.outside]
    problems += [Problem("this output is a link to nothing. Build what it names.", path) for path in matches.broken]
    for pattern in (pattern for pattern in patterns if not pattern.startswith("!")):
        named = globs.with_contents([pattern])
        if globs.select(named, sorted([*written, *matches.outside, *matches.broken])):
            continue
        old = globs.select(named, sorted(matches.files))
        found = f"only files from before the command, which it did not write ({listed(old, 3)})" if old else "no file"
        remedy = "Name what the command builds, from the repository's root and without variables."
        problems.append(Problem(f"`outputs`: {quoted(pattern)} matches {found}. {remedy}"))
    if problems:
        raise JobFailed(*problems)
    return written


def _check_gpu_code(running: RunningJob, outputs: dict[str, str]) -> None:
    """Reads the outputs' bytes. They must hold code for each of the job's architectures, within the budgets."""
    job = running.job
    # A library often has several names that link to one file, and that file is read once.
    files = [Path(path) for path in sorted(set(outputs.values()))]
    found = scan(files, root=running.workspace.root, pass_over_others=True)
    running.add_images(found.images)
    running.add_warnings(found.warnings)
    if found.problems:
        raise JobFailed(*found.problems)
    problems, warnings = check_coverage(found.images, job.archs, exact=job.recipe.exact, blame_build=True)
    running.add_warnings(warnings)
    if problems:
        raise JobFailed(*problems)
    require_within_budgets(job, found.images)
