"""Checks the outputs of the build that the job `needs`, and copies them to `CI_BOT_IN`."""

from ci_bot.binaries.linking import read_library_needs
from ci_bot.binaries.manifest import MANIFEST
from ci_bot.worker.folder import checked_manifest, copy_file
from ci_bot.worker.library_path import choose_library_folders, record_library_folders
from ci_bot.worker.running_job import RunningJob

_MAX_WARNINGS = 3


def run(running: RunningJob) -> None:
    """Copies the build's manifest and the files that it lists, and nothing else."""
    needed, build_folder, received = running.job.needs, running.needed_folder, running.folder.received
    assert needed
    running.announce(f"receiving {needed.id}")
    manifest = checked_manifest(build_folder, needed)
    assert build_folder
    copy_file(build_folder / MANIFEST, received / MANIFEST)
    for entry in manifest.files:
        copy_file(build_folder / entry.path, received / entry.path)
        # GitHub's artifacts do not keep permissions.
        (received / entry.path).chmod(0o755 if entry.executable else 0o644)
    running.received_files = [entry.path for entry in manifest.files]

    needs = {path: read_library_needs(received / path) for path in running.received_files}
    folders, warnings = choose_library_folders(needs, {entry.path: entry.sha256 for entry in manifest.files})
    record_library_folders(received, folders)
    running.add_warnings(warnings[:_MAX_WARNINGS])
