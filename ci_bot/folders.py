"""Walks, locks and removes folders that the code under test may have filled with anything."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def walk(
    root: Path,
    enters: Callable[[str], bool] = lambda path: True,
    on_error: Callable[[str, OSError], None] = lambda path, error: None,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields every file, link and folder below `root`, each with its path from `root`, in no fixed order.

    The walk follows no link, and goes into a folder only if `enters` returns true for the folder's path. It passes over
    a folder that cannot be read, after calling `on_error` with that folder's path ("" for `root`) and the error. Unlike
    `os.walk`, it does not recurse, so it works at any depth.
    """
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        try:
            entries = list(os.scandir(f"{root}/{prefix}"))
        except OSError as error:
            on_error(prefix.removesuffix("/"), error)
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and enters(prefix + entry.name):
                waiting.append(f"{prefix}{entry.name}/")
            yield prefix + entry.name, entry


def remove_tree(folder: Path) -> None:
    """Removes a folder with all that it holds, or a file or a link. It never raises."""
    with suppress(OSError):
        folder.unlink()
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        if folder.exists() and not folder.is_symlink():
            # Something is left. Go and Bazel make their own folders read-only, and `rmtree` cannot descend a thousand
            # folders. The shell's tools cope with both.
            script = 'chmod -R u+rwx -- "$0"; rm -rf -- "$0"'
            subprocess.run(["/bin/sh", "-c", script, folder], stderr=subprocess.DEVNULL, check=False)


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces the file in one step, so that no reader sees half of it, even if the disk fills or the process dies."""
    partial = path.with_name(f".ci-bot-{os.urandom(8).hex()}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def locked_folder(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Creates the folder if needed, and locks it against the bot's other processes.

    If another process holds the lock, this calls `on_wait` and then waits for it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        # NFS cannot lock a folder. There the caller goes ahead without the lock.
        with suppress(OSError):
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
