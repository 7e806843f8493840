"""A job's folder of outputs: filled out of sight, put in place whole, and handed on to the jobs that need it."""

import posixpath
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import (
    MANIFEST,
    Manifest,
    ManifestEntry,
    check_files,
    dump_manifest,
    file_entry,
    parse_manifest,
)
from ci_bot.errors import quoted
from ci_bot.folders import remove_tree, walk
from ci_bot.model.image import Problem
from ci_bot.model.job import Job, NeededJob
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.ownership import ARTIFACTS, MARK_FILE, UNFINISHED, mark_as_own
from ci_bot.worker.source import files_under

MAX_DEPTH = 100


class JobFolder:
    def __init__(self, job: Job, out: Path) -> None:
        self._job = job
        self._own = out / UNFINISHED / job.id
        self._entries: dict[str, ManifestEntry] = {}
        #: `CI_BOT_OUT`, `CI_BOT_IN`, and where the first ends up.
        self.staging, self.received, self.final = self._own / "out", self._own / "in", out / job.id

    @property
    def listed(self) -> list[str]:
        return sorted(self._entries)

    def add(self, entries: Iterable[ManifestEntry]) -> None:
        """Lists files that are already in the folder."""
        self._entries.update({entry.path: entry for entry in entries})

    def add_flat(self, root: Path, paths: Iterable[str], key: str) -> None:
        """Copies files in under their own names, without their folders."""
        taken = {name: f"the bot's own {name}" for name in (MANIFEST, ARTIFACTS, MARK_FILE, *self._entries)}
        for path in paths:
            name = posixpath.basename(path)
            if name in taken:
                clash = f"`{key}` lie flat in the job's folder, where {taken[name]} has the same name"
                raise JobFailed(Problem(f"{clash}. Rename one, or leave it out with a ! pattern.", path))
            taken[name] = quoted(path)
            _copy(root / path, self.staging / name)
            self.add([file_entry(self.staging, name)])

    def add_artifacts(self, root: Path, paths: Iterable[str]) -> None:
        """These keep their folders, and are not listed: no later job gets them."""
        for path in paths:
            _copy(root / path, self.staging / ARTIFACTS / path)

    def add_the_rest(self) -> None:
        """Lists what commands have written here themselves."""
        self.add([file_entry(self.staging, path) for path in self.unlisted()])

    def unlisted(self) -> list[str]:
        return sorted(set(files_under(self.staging)) - {MANIFEST, *self._entries})

    def tidy(self) -> list[Problem]:
        """After a command. Removes what a reader or an upload would follow, wait on or get lost in, and says so."""
        if self.staging.is_symlink() or not self.staging.is_dir():
            remove_tree(self.staging)
            self.staging.mkdir(parents=True)
        warnings = []
        for path, entry in walk(self.staging, enters=lambda path: path.count("/") < MAX_DEPTH):
            if entry.is_dir(follow_symlinks=False):
                cause = f"it is more than {MAX_DEPTH} folders deep" if path.count("/") == MAX_DEPTH else ""
            else:
                cause = "" if entry.is_file(follow_symlinks=False) else "it is a link or a pipe. Put the file there"
            if cause:
                remove_tree(self.staging / path)
                warnings.append(Problem(f"removed from CI_BOT_OUT unread, as {cause}.", path))
        return warnings

    def drop_changed(self) -> list[str]:
        """After a command. What it changed or removed is no longer what was checked, and leaves the list."""
        changed = [problem.path for problem in check_files(self._entries.values(), self.staging)]
        for path in changed:
            del self._entries[path]
        return changed

    def write_manifest(self, *, passed: bool) -> None:
        """Only the manifest of a job that passed names it, and `receive` takes no other."""
        job = (self._job.id, self._job.fingerprint) if passed else ()
        self.staging.mkdir(parents=True, exist_ok=True)
        remove_tree(self.staging / MANIFEST)
        (self.staging / MANIFEST).write_bytes(dump_manifest(Manifest(tuple(self._entries.values()), *job)))

    def put_in_place(self, *, marked: bool) -> None:
        """`marked` is for a place that the user chose, where the next build must know the folder for the bot's."""
        if marked:
            mark_as_own(self.staging)
        with suppress(FileNotFoundError):
            self.final.rename(self._own / "old")
        self.staging.rename(self.final)
        remove_tree(self._own)

    def withdraw(self) -> None:
        """Leaves no folder at all, so that an earlier build's cannot pass for this one's."""
        remove_tree(self._own)
        remove_tree(self.final)

    def receive(self, need: NeededJob, folders: Mapping[str, Path]) -> list[str]:
        """Copies in what the build's manifest lists, and nothing else, once it is found to be intact."""
        folder = folders.get(need.id)
        manifest = _checked_manifest(folder, need)
        assert folder
        _copy(folder / MANIFEST, self.received / MANIFEST)
        for entry in manifest.files:
            _copy(folder / entry.path, self.received / entry.path)
            # GitHub's artifacts do not keep permissions.
            (self.received / entry.path).chmod(0o755 if entry.executable else 0o644)
        return [entry.path for entry in manifest.files]


def is_intact(folder: Path, need: NeededJob) -> bool:
    """Whether a job that needs this build would take the folder."""
    with suppress(JobFailed, OSError):
        return bool(_checked_manifest(folder, need))
    return False


def _checked_manifest(folder: Path | None, need: NeededJob) -> Manifest:
    if folder is None or not (folder / MANIFEST).is_file():
        raise build_failed(need, "its outputs did not arrive: it failed, was cancelled, or they have expired")
    try:
        manifest = parse_manifest((folder / MANIFEST).read_bytes())
    except BadBinary as error:
        raise build_failed(need, "its manifest is damaged", Problem(str(error), MANIFEST)) from None
    if not manifest.job_id:
        raise build_failed(need, "it failed")
    if (manifest.job_id, manifest.fingerprint) != (need.id, need.fingerprint):
        made_by = f"{quoted(manifest.job_id)} with the fingerprint {quoted(manifest.fingerprint)}"
        raise build_failed(need, f"what arrived is from {made_by}, and not from {need.fingerprint}")
    if problems := check_files(manifest.files, folder):
        remedy = Problem("to build it again, run with --disable-reuse-test.")
        raise build_failed(need, "its outputs are not what it built", *problems, remedy)
    return manifest


def build_failed(need: NeededJob, cause: str, *details: Problem) -> JobFailed:
    message = f"this job needs {need.id}, and {cause}. The test did not run: get {need.id} to pass first."
    return JobFailed(Problem(message), *details, fault="build failed")


def _copy(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(file, copy)
    except OSError:
        remove_tree(copy)
        raise
    shutil.copymode(file, copy)
