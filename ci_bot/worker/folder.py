"""A job's folder of outputs, and the check that a job makes of the folder of the build that it `needs`."""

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
from ci_bot.model.job import BASE_SUFFIX, Job, NeededJob
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.source import files_under

#: The folder in which jobs keep their files until they end. No job's id has a tilde, so none can clash with it.
UNFINISHED = ".unfinished~"
#: The folder, within a job's folder, that holds the target's `artifacts`.
ARTIFACTS = "artifacts"
#: The file that marks a job's folder as the bot's own, on a file system without extended attributes.
MARK_FILE = ".ci-bot-folder"
MAX_DEPTH = 100


class JobFolder:
    """The folder that a job fills with its outputs. It is filled in a hidden place, and moved whole when the job ends.

    A file is "listed" if it will be in the folder's manifest. Only listed files are handed on to later jobs.
    """

    def __init__(self, job: Job, out: Path, scratch: Path) -> None:
        """`scratch` is the same in every run, because a build can write the path of `CI_BOT_OUT` into a binary."""
        self._job = job
        self._unfinished = scratch / UNFINISHED / job.matrix_id
        # This is on the same file system as the final place, which `scratch` need not be.
        self._beside_final = out / UNFINISHED / job.id
        self._entries: dict[str, ManifestEntry] = {}
        #: Where the folder is while the job runs. Scripts know it as `CI_BOT_OUT`.
        self.staging = self._unfinished / "out"
        #: Where the folder is once the job has ended.
        self.final = out / job.id
        #: The job's copy of the outputs that it `needs`. Scripts know it as `CI_BOT_IN`.
        self.received = self._unfinished / "in"

    @property
    def listed(self) -> list[str]:
        return sorted(self._entries)

    def add(self, entries: Iterable[ManifestEntry]) -> None:
        """Lists files that are already in the folder."""
        self._entries.update({entry.path: entry for entry in entries})

    def add_outputs(self, root: Path, paths: Iterable[str], outputs_root: str | None) -> None:
        """Copies files in and lists them. They keep their paths below `outputs_root`, and lie flat without one."""
        if outputs_root is None:
            clash = "`outputs` lie flat in the job's folder, where {} has the same name. "
            remedy = "Set `outputs_root` to keep their folders, or leave one out with a ! pattern."
            self._copy_in(root, {path: posixpath.basename(path) for path in paths}, clash + remedy)
        else:
            clash = "below `outputs_root`, its path clashes with {} in the job's folder. "
            remedy = "Set `outputs_root` to a folder further up, or leave it out with a ! pattern."
            self._copy_in(root, {path: posixpath.relpath(path, outputs_root) for path in paths}, clash + remedy)

    def add_archives(self, root: Path, paths: Iterable[str]) -> None:
        """Copies files in without their folders, and lists them."""
        clash = "`archives` lie flat in the job's folder, where {} has the same name. "
        remedy = "Rename one, or leave it out with a ! pattern."
        self._copy_in(root, {path: posixpath.basename(path) for path in paths}, clash + remedy)

    def _copy_in(self, root: Path, places: Mapping[str, str], clash: str) -> None:
        """Copies each file to its place. `clash` is the error for a place that is taken, with {} for what took it."""
        taken = {name: f"the bot's own {name}" for name in (MANIFEST, ARTIFACTS, MARK_FILE, *self._entries)}
        for path, place in places.items():
            if other := taken.get(place) or taken.get(place.partition("/")[0]):
                raise JobFailed(Problem(clash.format(other), path))
            taken[place] = quoted(path)
            copy_file(root / path, self.staging / place)
            self.add([file_entry(self.staging, place)])

    def add_artifacts(self, root: Path, paths: Iterable[str]) -> None:
        """Copies files into `artifacts/` with their folders. They are not listed, so no later job gets them."""
        for path in paths:
            copy_file(root / path, self.staging / ARTIFACTS / path)

    def add_unlisted(self) -> None:
        """Lists the files that scripts have written to `CI_BOT_OUT` themselves."""
        self.add([file_entry(self.staging, path) for path in self.unlisted()])

    def unlisted(self) -> list[str]:
        return sorted(set(files_under(self.staging)) - {MANIFEST, *self._entries})

    def remove_unsafe_files(self) -> list[Problem]:
        """Removes the links, pipes and too deep folders that a script has left, and returns a warning for each.

        Whatever reads or uploads the folder would follow a link, wait on a pipe, and get lost in such a folder.
        """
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

    def unlist_changed_files(self) -> list[str]:
        """Unlists and returns the files that a script has changed or removed: they are not what was checked."""
        changed = [problem.path for problem in check_files(self._entries.values(), self.staging)]
        for path in changed:
            del self._entries[path]
        return changed

    def all_files(self) -> list[str]:
        """Every file but the manifest, which the bot writes last. Raises if a folder cannot be looked into."""

        def give_up(path: str, error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        found = walk(self.staging, on_error=give_up)
        return sorted(path for path, entry in found if path != MANIFEST and not entry.is_dir(follow_symlinks=False))

    def withhold(self, path: str) -> bool:
        """Removes a file, and returns whether it was listed."""
        # If the file cannot be removed, this raises, and the job then leaves no folder at all.
        (self.staging / path).unlink()
        return self._entries.pop(path, None) is not None

    def remove_empty_folders(self) -> None:
        folders = [path for path, entry in walk(self.staging) if entry.is_dir(follow_symlinks=False)]
        for path in sorted(folders, reverse=True):
            with suppress(OSError):
                (self.staging / path).rmdir()

    def loaded_digest(self) -> str:
        """Returns the digest of what the folder hands on, or "" if no earlier pass of a test may count for it."""
        # Only a job that another one needs pays for this import.
        from ci_bot.binaries.loaded import loaded_digest

        entries = self._entries.values()
        with suppress(OSError):
            # A build that hands on nothing can only be needed for something else, such as what it installs.
            if entries and not check_files(entries, self.staging):
                return loaded_digest(self.staging, entries)
        return ""

    def write_manifest(self, *, passed: bool) -> None:
        """The manifest names the job only if it passed, and `checked_manifest` refuses one that names no job."""
        job = (self._job.matrix_id, self._job.fingerprint) if passed else ()
        self.staging.mkdir(parents=True, exist_ok=True)
        remove_tree(self.staging / MANIFEST)
        (self.staging / MANIFEST).write_bytes(dump_manifest(Manifest(tuple(self._entries.values()), *job)))

    def put_in_place(self) -> None:
        """Moves the folder to its final place, where it replaces the folder of any earlier build."""
        self._beside_final.mkdir(parents=True, exist_ok=True)
        try:
            self.staging.rename(self._beside_final / "new")
        except OSError:
            # `shutil.move` would fail to remove a folder that a script has made read-only.
            shutil.copytree(self.staging, self._beside_final / "new", symlinks=True)
        with suppress(FileNotFoundError):
            self.final.rename(self._beside_final / "old")
        (self._beside_final / "new").rename(self.final)
        remove_tree(self._unfinished)
        remove_tree(self._beside_final)

    def remove(self) -> None:
        """Removes this folder and that of any earlier build, which could be mistaken for this build's."""
        for folder in (self._unfinished, self._beside_final, self.final):
            remove_tree(folder)


def is_intact(folder: Path, need: NeededJob) -> bool:
    """Whether a job that needs this build would accept the folder."""
    with suppress(JobFailed, OSError):
        return bool(checked_manifest(folder, need))
    return False


def read_manifest(folder: Path) -> Manifest | None:
    """Returns the manifest in a job's folder, or None if there is none. Raises `BadBinary` if it is damaged."""
    file = folder / MANIFEST
    return parse_manifest(file.read_bytes()) if file.is_file() else None


def checked_manifest(folder: Path | None, need: NeededJob) -> Manifest:
    """Returns the needed build's manifest. Raises `JobFailed` unless that build passed and its files are intact."""
    try:
        manifest = read_manifest(folder) if folder else None
    except BadBinary as error:
        raise build_failed(need, "its manifest is damaged", Problem(str(error), MANIFEST)) from None
    if folder is None or manifest is None:
        raise build_failed(need, "its outputs did not arrive: it failed, was cancelled, or they have expired")
    if not manifest.job_id:
        raise build_failed(need, "it failed")
    if (manifest.job_id, manifest.fingerprint) != (need.id.removesuffix(BASE_SUFFIX), need.fingerprint):
        made_by = f"{quoted(manifest.job_id)} with the fingerprint {quoted(manifest.fingerprint)}"
        raise build_failed(need, f"what arrived is from {made_by}, and not from {need.fingerprint}")
    if problems := check_files(manifest.files, folder):
        remedy = Problem("to build it again, run with --disable-reuse-test.")
        raise build_failed(need, "its outputs are not what it built", *problems, remedy)
    return manifest


def build_failed(need: NeededJob, cause: str, *details: Problem) -> JobFailed:
    """Returns the failure of a job that cannot get the outputs of the build that it needs."""
    message = f"this job needs {need.id}, and {cause}. The test did not run: get {need.id} to pass first."
    return JobFailed(Problem(message), *details, fault="build failed")


def copy_file(file: Path, copy: Path) -> None:
    """Copies a file with its permissions, and makes the folders on the way. A failure leaves no partial copy."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(file, copy)
    except OSError:
        remove_tree(copy)
        raise
    shutil.copymode(file, copy)
