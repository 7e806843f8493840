"""Runs all the compiles of a build on one set of threads, slowest first, within the machine's cores and memory."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from ci_bot.compile.slot import CompileSlot


@dataclass(frozen=True, eq=False)
class PendingCompile:
    """A compile that waits for the pool, with the time and the memory that it is expected to take."""

    run: Callable[[CompileSlot], None]
    seconds: float
    memory_bytes: int
    #: Two compiles that have one of these names in common never run at the same time.
    locks: frozenset[str] = frozenset()


class CompilePool:
    """Runs the compiles in the background. Entering the `with` block starts them, and leaving it waits for them.

    If the block raises, the pool drops the compiles that have not started and sets `stop`. Every compile must return
    promptly once `stop` is set. An exception in one of the threads is passed to `on_crash`.
    """

    def __init__(
        self,
        compiles: Iterable[PendingCompile],
        threads: int,
        memory_bytes: float,
        stop: threading.Event,
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self._waiting = sorted(compiles, key=lambda pending: -pending.seconds)
        self._running: set[PendingCompile] = set()
        self._memory_bytes = memory_bytes
        self._stop = stop
        self._on_crash = on_crash
        self._changed = threading.Condition()
        self._threads = [threading.Thread(target=self._serve) for _ in range(min(threads, len(self._waiting)))]

    def __enter__(self) -> Self:
        try:
            for thread in self._threads:
                thread.start()
        except BaseException as error:
            self.__exit__(error)
            raise
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            with self._changed:
                self._waiting.clear()
            self._stop.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def _serve(self) -> None:
        try:
            with CompileSlot() as slot:
                while pending := self._wait_for_next():
                    try:
                        pending.run(slot)
                    finally:
                        with self._changed:
                            self._running.remove(pending)
                            self._changed.notify_all()
        except BaseException as error:
            self._on_crash(error)

    def _wait_for_next(self) -> PendingCompile | None:
        """Claims the slowest waiting compile whose memory and locks are free. Returns None when none is left."""
        with self._changed:
            while self._waiting:
                free = self._memory_bytes - sum(pending.memory_bytes for pending in self._running)
                held = frozenset[str]().union(*(pending.locks for pending in self._running))
                for index, pending in enumerate(self._waiting):
                    # If nothing else is running, a compile starts however much memory it needs.
                    if not self._running or (pending.memory_bytes <= free and held.isdisjoint(pending.locks)):
                        self._running.add(self._waiting.pop(index))
                        return pending
                self._changed.wait()
            return None
