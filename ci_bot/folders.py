"""Walks, locks and removes folders that the code under test may have filled with anything."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def walk(root: Path, enters: Callable[[str], bool] = lambda path: True) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """All that lies below `root`, each with its path from there. It follows no link, and passes over what is closed.

    `enters` is asked of each folder's path. Unlike `os.walk`, this does not recurse, so any depth will do.
    """
    waiting = [""]
    while waiting:
        prefix, entries = waiting.pop(), []
        with suppress(OSError):
            entries = list(os.scandir(f"{root}/{prefix}"))
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and enters(prefix + entry.name):
                waiting.append(f"{prefix}{entry.name}/")
            yield prefix + entry.name, entry


def remove_tree(folder: Path) -> None:
    """Also a file or a link. It never raises."""
    with suppress(OSError):
        folder.unlink()
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        if folder.exists() and not folder.is_symlink():
            # Go and Bazel take away their own permissions, and Python cannot descend a thousand folders.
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
    """Makes the folder, and waits until no other process of the bot is using it."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        # NFS locks no folders.
        with suppress(OSError):
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
