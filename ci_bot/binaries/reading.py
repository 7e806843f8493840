"""Reads an inventory's files, on every core where they are large enough to repay it."""

import hashlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from ci_bot.binaries.formats import HEAD_BYTES, holds_fatbins, identify, read_fatbins, read_single
from ci_bot.binaries.inventory import File
from ci_bot.binaries.limits import MIB, BadBinary, reason
from ci_bot.binaries.manifest import sha256_of
from ci_bot.binaries.wheel import Wheels
from ci_bot.binaries.window import Window
from ci_bot.errors import EnvironmentFault
from ci_bot.machine import capacity
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage

if TYPE_CHECKING:
    from multiprocessing.synchronize import Event

#: Less than this is read before a process would have started. Opening a file costs about as much as _FILE_BYTES.
_MIN_BATCH_BYTES = 2 * MIB
_FILE_BYTES = 16 * 1024
_BATCHES_PER_CORE = 8

_stop: "Event | None" = None


@dataclass(frozen=True)
class _Piece:
    """A file, or for a large library the images that start within one span of it."""

    file: File
    span: range


@dataclass
class Reading:
    path: str
    images: list[GpuImage] = field(default_factory=list)
    loadable: list[tuple[GpuImage, bytes]] = field(default_factory=list)
    problem: str = ""
    #: Both are taken only for a file that something lists.
    sha256: str = ""
    cubin_sha256: str = ""


def read_files(files: Sequence[File], keep_for: Sequence[Arch]) -> dict[str, Reading]:
    cores = capacity.cores()
    total = sum(file.size + _FILE_BYTES for file in files)
    batches = list(_batches(files, max(_MIN_BATCH_BYTES, total // (cores * _BATCHES_PER_CORE))))
    readings: dict[str, Reading] = {}
    for batch in _read_batches(batches, keep_for, min(cores, len(batches))):
        for piece in batch:
            if (whole := readings.setdefault(piece.path, piece)) is not piece:
                whole.images += piece.images
                whole.loadable += piece.loadable
                whole.problem = whole.problem or piece.problem
    return readings


def _batches(files: Sequence[File], batch_bytes: int) -> Iterator[list[_Piece]]:
    batch, size = [], 0
    for file in files:
        step = batch_bytes if not (file.member or file.opaque) else file.size + 1
        for start in range(0, file.size or 1, step):
            batch.append(_Piece(file, range(start, start + step)))
            size += min(step, file.size - start) + _FILE_BYTES
            if size >= batch_bytes:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _read_batches(batches: list[list[_Piece]], keep_for: Sequence[Arch], processes: int) -> list[list[Reading]]:
    read = partial(_read_batch, keep_for=keep_for)
    if processes < 2:
        return list(map(read, batches))
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # A fork is the quickest start, and is unsafe beside other threads.
    context = multiprocessing.get_context("fork" if threading.active_count() == 1 else "spawn")
    stop = context.Event()
    pool = ProcessPoolExecutor(processes, context, _join_pool, (stop,))
    try:
        return list(pool.map(read, batches))
    except BrokenProcessPool:
        raise EnvironmentFault("a process that read the binaries was killed. Is the machine out of memory?") from None
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _join_pool(stop: "Event") -> None:
    """A process that died of Ctrl-C halfway through an answer would hang the pool, so each is asked to stop instead."""
    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's process would wait for work from a killed parent for ever, and hold its output and its locks."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read_batch(batch: list[_Piece], keep_for: Sequence[Arch]) -> list[Reading]:
    readings = [Reading(piece.file.path) for piece in batch]
    with closing(Wheels()) as wheels:
        for piece, reading in zip(batch, readings, strict=True):
            try:
                with _window(piece.file, wheels) as window:
                    _read_piece(piece, window, reading, keep_for)
            except (BadBinary, OSError) as error:
                reading.problem = reason(error)
            except MemoryError:
                reading.problem = "is too large for the memory that this process may use. Split it, or allow more."
    return readings


@contextmanager
def _window(file: File, wheels: Wheels) -> Iterator[Window]:
    if not file.member:
        with file.location.open("rb", buffering=0) as opened:
            yield Window.of_file(opened.fileno())
        return
    with wheels.open(file.location, file.member) as stream:
        content = stream.read(HEAD_BYTES)
        if file.listed or identify(content, file.path):
            content += stream.read(file.size)
    yield Window.of_bytes(content)


def _read_piece(piece: _Piece, window: Window, reading: Reading, keep_for: Sequence[Arch]) -> None:
    file, is_first = piece.file, piece.span.start == 0
    if file.listed and is_first:
        digest = hashlib.sha256()
        for offset in range(0, window.size, MIB):
            digest.update(window.pread(MIB, offset))
        reading.sha256 = digest.hexdigest()
    content = None if file.opaque else identify(window.head(HEAD_BYTES), file.path, required=file.required)
    if holds_fatbins(content):
        found = read_fatbins(window, file.path, piece.span)
    elif content and is_first:
        image, data = read_single(window, file.path, content)
        reading.cubin_sha256 = sha256_of(data) if file.listed and content == "an archive" else ""
        found = iter([(image, data)])
    else:
        return
    for image, data in found:
        if _stop and _stop.is_set():
            raise KeyboardInterrupt
        reading.images.append(image)
        if any(runs_on(image.arch, gpu, as_ptx=image.kind == "ptx") for gpu in keep_for):
            reading.loadable.append((image, data))
