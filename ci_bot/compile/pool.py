"""One pool for a whole build: the longest compile first, within the cores and the memory."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from ci_bot.compile.slot import Slot


@dataclass(frozen=True, eq=False)
class Work:
    run: Callable[[Slot], None]
    seconds: float
    memory_bytes: int
    #: Pieces that share one of these never run at the same time.
    locks: frozenset[str] = frozenset()


class Pool:
    """Runs every piece, from entering to leaving. Setting `stop` must make those that remain return at once."""

    def __init__(
        self,
        work: Iterable[Work],
        threads: int,
        memory_bytes: float,
        stop: threading.Event,
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self._waiting = sorted(work, key=lambda piece: -piece.seconds)
        self._running: set[Work] = set()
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
            with Slot() as slot:
                while piece := self._take():
                    try:
                        piece.run(slot)
                    finally:
                        with self._changed:
                            self._running.remove(piece)
                            self._changed.notify_all()
        except BaseException as error:
            self._on_crash(error)

    def _take(self) -> Work | None:
        with self._changed:
            while self._waiting:
                free = self._memory_bytes - sum(piece.memory_bytes for piece in self._running)
                held = frozenset[str]().union(*(piece.locks for piece in self._running))
                for index, piece in enumerate(self._waiting):
                    # Alone, a piece runs whatever it needs.
                    if not self._running or (piece.memory_bytes <= free and held.isdisjoint(piece.locks)):
                        self._running.add(self._waiting.pop(index))
                        return piece
                self._changed.wait()
            return None
