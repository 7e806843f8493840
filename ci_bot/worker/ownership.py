"""Which folders under `--out` are the bot's own. A job replaces its folder whole, so it may replace no other."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import MANIFEST, Manifest, parse_manifest
from ci_bot.errors import InputError, quoted
from ci_bot.folders import walk

#: Under `out`, for all that is unfinished. No job's id has a tilde.
UNFINISHED = ".unfinished~"
ARTIFACTS = "artifacts"
#: The bot knows a folder that it wrote by this extended attribute or, where the file system has none, by this file.
_MARK_ATTRIBUTE, MARK_FILE = "user.ci-bot", ".ci-bot-folder"

_DUMPS = (".ptx", ".sass", ".cubin", ".ptxas.txt")


def mark_as_own(folder: Path) -> None:
    """An attribute adds no file for a script to trip over, and does not follow files that are copied elsewhere."""
    try:
        os.setxattr(folder, _MARK_ATTRIBUTE, b"job")
    except OSError:
        (folder / MARK_FILE).write_text("`ci-bot build` replaces this folder, with all that it holds.\n")


def _is_marked(folder: Path) -> bool:
    with suppress(OSError):
        return bool(os.getxattr(folder, _MARK_ATTRIBUTE))
    return (folder / MARK_FILE).is_file()


def require_own(out: Path, job_ids: Iterable[str]) -> None:
    for job_id in job_ids:
        if foreign := _first_foreign(out / job_id):
            raise InputError(
                f"the job {job_id} would replace {out / job_id}, and no job wrote {quoted(foreign)}. "
                "Nothing was changed. Give --out another folder, or move that one away."
            )


def _first_foreign(folder: Path) -> str | None:
    """A path at or in the folder that is not the bot's. The first release left no mark, so its files tell."""
    if folder.is_symlink() or not folder.is_dir():
        return folder.name if os.path.lexists(folder) else None
    manifest = _manifest_in(folder)
    # `pack` writes manifests too, for cubins that have no source to be built from again.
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


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return parse_manifest((folder / MANIFEST).read_bytes())
    except (OSError, BadBinary):
        return None
