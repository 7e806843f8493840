"""Tells the folders that the bot wrote under `--out` from the user's own.

A job replaces the whole folder that has its id as a name. That must never delete files that the user put there.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import MANIFEST
from ci_bot.errors import InputError, quoted
from ci_bot.folders import walk
from ci_bot.worker.folder import ARTIFACTS, MARK_FILE, read_manifest

_MARK_ATTRIBUTE = "user.ci-bot"

_DUMPS = (".ptx", ".sass", ".cubin", ".ptxas.txt")


def mark_as_own(folder: Path) -> None:
    """Marks a job's folder so that the next build may replace it.

    The mark is an extended attribute where the file system has those, and otherwise a file. An attribute is better
    because the user's scripts see no extra file, and because it does not come along when the files are copied.
    """
    try:
        os.setxattr(folder, _MARK_ATTRIBUTE, b"job")
    except OSError:
        (folder / MARK_FILE).write_text("`ci-bot build` replaces this folder, with all that it holds.\n")


def _is_marked(folder: Path) -> bool:
    with suppress(OSError):
        return bool(os.getxattr(folder, _MARK_ATTRIBUTE))
    return (folder / MARK_FILE).is_file()


def require_own_folders(out: Path, job_ids: Iterable[str]) -> None:
    """Raises `InputError` if one of the jobs would replace a file that the bot did not write."""
    for job_id in job_ids:
        if foreign := _first_foreign_path(out / job_id):
            raise InputError(
                f"the job {job_id} would replace {out / job_id}, and no job wrote {quoted(foreign)}. "
                "Nothing was changed. Give --out another folder, or move that one away."
            )


def _first_foreign_path(folder: Path) -> str | None:
    """Returns the path of something that no job wrote, which is the folder itself or lies in it, or else None.

    The first release of the bot did not mark its folders. So a folder without a mark also counts as the bot's if it
    holds only a manifest, the files that the manifest lists, dumps and artifacts.
    """
    if folder.is_symlink() or not folder.is_dir():
        return folder.name if os.path.lexists(folder) else None
    manifest = None
    with suppress(OSError, BadBinary):
        manifest = read_manifest(folder)
    # `ci-bot pack` writes manifests too. Its cubins have no source, so no job could build them again.
    entries = manifest.files if manifest and not manifest.job_id else ()
    if packed := [entry.path for entry in entries if entry.cubin_sha256 and not entry.source]:
        return f"{folder.name}/{packed[0]}"
    if _is_marked(folder):
        return None
    listed = {MANIFEST, *(entry.path for entry in manifest.files)} if manifest else None
    for path, entry in walk(folder, enters=lambda path: listed is None or path != ARTIFACTS):
        is_own = listed is not None and (path in listed or (path == entry.name and path.endswith(_DUMPS)))
        if not is_own and not entry.is_dir(follow_symlinks=False):
            return f"{folder.name}/{path}"
    return None
