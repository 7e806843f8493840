"""The second stage of a scan: reads the files. It uses every core if there is enough work to repay the processes."""

import hashlib
import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.formats import HEAD_BYTES, holds_fatbins, identify, read_fatbins, read_single_image
from ci_bot.binaries.inventory import FileToScan
from ci_bot.binaries.limits import MIB, BadBinary, problem_message
from ci_bot.binaries.manifest import sha256_of
from ci_bot.binaries.source_names import sources_by_offset
from ci_bot.binaries.wheel import WheelReader
from ci_bot.errors import EnvironmentFault
from ci_bot.machine import capacity
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage

if TYPE_CHECKING:
    from multiprocessing.synchronize import Event

_log = logging.getLogger(__name__)

#: A batch is the work that one process takes at a time. A smaller batch than this could be read in the time that a
#: process takes to start.
_MIN_BATCH_BYTES = 2 * MIB
#: Opening a file takes about as long as reading this many bytes.
_FILE_BYTES = 16 * 1024
_BATCHES_PER_CORE = 8

#: In a process of the pool, the event by which the parent asks it to stop.
_stop: "Event | None" = None


@dataclass(frozen=True)
class _Piece:
    """A part of the work: a whole file or, for a large library, the images that start within one span of its bytes."""

    file: FileToScan
    span: range


@dataclass
class ScannedFile:
    """What reading one file found: its images and checksums, or its problem."""

    path: str
    images: list[GpuImage] = field(default_factory=list)
    #: The images that can run on one of the GPUs in `keep_for`, with their bytes.
    loadable: list[tuple[GpuImage, bytes]] = field(default_factory=list)
    #: The source of each fatbin, by its offset. Only the first piece of a large library reads them.
    sources: dict[int, str] = field(default_factory=dict)
    problem: str = ""
    #: These two are computed only for a file that a manifest or a list of checksums names.
    sha256: str = ""
    cubin_sha256: str = ""


def read_files(files: Sequence[FileToScan], keep_for: Sequence[Arch]) -> dict[str, ScannedFile]:
    cores = capacity.cores()
    total = sum(file.size + _FILE_BYTES for file in files)
    batches = list(_batches(files, max(_MIN_BATCH_BYTES, total // (cores * _BATCHES_PER_CORE))))
    scanned_files: dict[str, ScannedFile] = {}
    for batch in _read_batches(batches, keep_for, min(cores, len(batches))):
        for piece in batch:
            if (whole := scanned_files.setdefault(piece.path, piece)) is not piece:
                whole.images += piece.images
                whole.loadable += piece.loadable
                whole.problem = whole.problem or piece.problem
    for whole in scanned_files.values():
        if whole.sources:
            whole.images = [replace(each, source=whole.sources.get(each.unit, each.source)) for each in whole.images]
    return scanned_files


def _batches(files: Sequence[FileToScan], batch_bytes: int) -> Iterator[list[_Piece]]:
    batch, size = [], 0
    for file in files:
        step = batch_bytes if not (file.member or file.checksum_only) else file.size + 1
        for start in range(0, file.size or 1, step):
            batch.append(_Piece(file, range(start, start + step)))
            size += min(step, file.size - start) + _FILE_BYTES
            if size >= batch_bytes:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _read_batches(batches: list[list[_Piece]], keep_for: Sequence[Arch], processes: int) -> list[list[ScannedFile]]:
    read = partial(_read_batch, keep_for=keep_for)
    _log.debug("Reading the files in %d batches, %d at a time.", len(batches), processes)
    if processes < 2:
        return list(map(read, batches))
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # A fork is the quickest way to start a process, but it is unsafe while other threads run.
    context = multiprocessing.get_context("fork" if threading.active_count() == 1 else "spawn")
    stop = context.Event()
    pool = ProcessPoolExecutor(processes, context, _start_pool_process, (stop,))
    try:
        return list(pool.map(read, batches))
    except BrokenProcessPool:
        raise EnvironmentFault("a process that read the binaries was killed. Is the machine out of memory?") from None
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _start_pool_process(stop: "Event") -> None:
    """Sets up a process of the pool.

    The process ignores Ctrl-C, because the pool would hang if it died halfway through sending a result. The parent sets
    `stop` instead.
    """
    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Ends this process of the pool when its parent dies.

    Otherwise it would wait for work for ever, and keep the parent's output streams and locks open.
    """
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read_batch(batch: list[_Piece], keep_for: Sequence[Arch]) -> list[ScannedFile]:
    scanned_files = [ScannedFile(piece.file.path) for piece in batch]
    with closing(WheelReader()) as wheels:
        for piece, scanned in zip(batch, scanned_files, strict=True):
            try:
                with _open(piece.file, wheels) as byte_range:
                    _read_piece(piece, byte_range, scanned, keep_for)
            except (BadBinary, OSError) as error:
                scanned.problem = problem_message(error)
            except MemoryError:
                scanned.problem = "is too large for the memory that this process may use. Split it, or allow more."
    return scanned_files


@contextmanager
def _open(file: FileToScan, wheels: WheelReader) -> Iterator[ByteRange]:
    if not file.member:
        with file.location.open("rb", buffering=0) as opened:
            yield ByteRange.of_file(opened.fileno())
        return
    with wheels.open(file.location, file.member) as stream:
        content = stream.read(HEAD_BYTES)
        if file.listed_in or identify(content, file.path):
            content += stream.read(file.size)
    yield ByteRange.of_bytes(content)


def _read_piece(piece: _Piece, byte_range: ByteRange, scanned: ScannedFile, keep_for: Sequence[Arch]) -> None:
    file, is_first = piece.file, piece.span.start == 0
    if file.listed_in and is_first:
        digest = hashlib.sha256()
        for offset in range(0, byte_range.size, MIB):
            digest.update(byte_range.pread(MIB, offset))
        scanned.sha256 = digest.hexdigest()
    content = None if file.checksum_only else identify(byte_range.head(HEAD_BYTES), file.path, required=file.required)
    if holds_fatbins(content):
        scanned.sources = sources_by_offset(byte_range) if is_first else {}
        found = read_fatbins(byte_range, file.path, piece.span)
    elif content and is_first:
        image, data = read_single_image(byte_range, file.path, content)
        scanned.cubin_sha256 = sha256_of(data) if file.listed_in and content == "an archive" else ""
        found = iter([(image, data)])
    else:
        return
    for image, data in found:
        if _stop and _stop.is_set():
            raise KeyboardInterrupt
        scanned.images.append(image)
        if any(runs_on(image.arch, gpu, as_ptx=image.kind == "ptx") for gpu in keep_for):
            scanned.loadable.append((image, data))
