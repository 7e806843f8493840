"""The outputs that a job receives from a build: its own build's and, for a benchmark, the base's."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_bot.binaries.linking import read_library_needs
from ci_bot.binaries.manifest import MANIFEST, Manifest
from ci_bot.model.image import Problem
from ci_bot.model.job import NeededJob
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.folder import checked_manifest, copy_file
from ci_bot.worker.library_path import choose_library_folders, record_library_folders


@dataclass(frozen=True)
class ReceivedOutputs:
    """A build's folder whose files have been checked against its manifest."""

    folder: Path
    manifest: Manifest

    @classmethod
    def checked(cls, folder: Path | None, build: NeededJob) -> "ReceivedOutputs":
        """Raises `JobFailed` unless the build passed, and its files are intact and those that were planned."""
        manifest = checked_manifest(folder, build)
        assert folder
        outputs = cls(folder, manifest)
        # The job's record names the digest, and a pass will count for every later build that has it.
        if build.loaded_digest and (found := outputs.loaded_digest) != build.loaded_digest:
            message = (
                f"this job was started to test the outputs of {build.id} with the digest {build.loaded_digest[:12]}, "
                f"and those that arrived have {found[:12]}. The build may have run again since. The test did not run: "
                "start a new run, with --disable-reuse-test if this happens again."
            )
            raise JobFailed(Problem(message), fault="build failed")
        return outputs

    @property
    def paths(self) -> list[str]:
        return [entry.path for entry in self.manifest.files]

    @cached_property
    def loaded_digest(self) -> str:
        # Only a job that has to compare bytes pays for this import.
        from ci_bot.binaries.loaded import loaded_digest

        return loaded_digest(self.folder, self.manifest.files)

    def copy_to(self, place: Path) -> list[Problem]:
        """Copies the manifest and the files that it lists. Returns a warning for each library that may not be found."""
        copy_file(self.folder / MANIFEST, place / MANIFEST)
        for entry in self.manifest.files:
            copy_file(self.folder / entry.path, place / entry.path)
            # GitHub's artifacts do not keep permissions.
            (place / entry.path).chmod(0o755 if entry.executable else 0o644)
        needs = {path: read_library_needs(place / path) for path in self.paths}
        folders, warnings = choose_library_folders(needs, {entry.path: entry.sha256 for entry in self.manifest.files})
        record_library_folders(place, folders)
        return warnings


@dataclass(frozen=True)
class BaseOutputs:
    """What a benchmark has to compare with."""

    received: ReceivedOutputs | None = None
    #: Without outputs, this says why. `is_broken` means that there should have been some.
    why_none: str = ""
    is_broken: bool = False
    #: The base's build failed, or its outputs were lost.
    is_missing: bool = False
