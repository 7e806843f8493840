"""The files under `.ci-bot/` that stand in for GitHub's statuses, comments and job records.

    state.json            statuses, the live comment, and the last id given out
    runs/ID/jobs.json     the run's job records
    runs/ID/results/      what each job said of itself
    runs/ID/logs/, out/   each job's log and folder

This is a stored format: add keys, and raise `VERSION` with a migration for any other change.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ci_bot.errors import InputError
from ci_bot.folders import remove_tree, write_atomically
from ci_bot.forge import Comment
from ci_bot.gate.reuse import MAX_RESULT_AGE_DAYS
from ci_bot.model import wire
from ci_bot.model.job import NeededJob
from ci_bot.model.record import DAY, JobRecord
from ci_bot.model.result import JobResult
from ci_bot.model.status import CommitStatus

VERSION = 1
Stored = TypeVar("Stored")


@dataclass
class LocalState:
    """The content of `state.json`."""

    version: int
    last_id: int = 0
    statuses: dict[str, list[CommitStatus]] = field(default_factory=dict)
    live_comment: Comment | None = None


@dataclass(frozen=True)
class _Records:
    jobs: tuple[JobRecord, ...]


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, wire.to_json(value))


def _read(kind: type[Stored], path: Path) -> Stored | None:
    try:
        return wire.from_json(kind, path.read_bytes(), str(path)) if path.exists() else None
    except InputError as error:
        raise InputError(f"{error} Delete it; only earlier local results are lost.") from None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class RunFolder:
    """The folder of one local run."""

    path: Path

    @property
    def out(self) -> Path:
        return self.path / "out"

    def log(self, job_id: str) -> Path:
        return self.path / "logs" / f"{job_id}.log"

    def records(self) -> list[JobRecord]:
        stored = _read(_Records, self.path / "jobs.json")
        return list(stored.jobs) if stored else []

    def save_records(self, records: list[JobRecord]) -> None:
        _write(self.path / "jobs.json", _Records(tuple(records)))

    def result(self, fingerprint: str) -> JobResult | None:
        return _read(JobResult, self.path / "results" / f"{fingerprint}.json")

    def outputs_of(self, build: NeededJob) -> Path:
        """The same build has another id in a run that made it as a benchmark's base."""
        result = self.result(build.fingerprint)
        return self.out / (result.job_id if result else build.id)

    def save_result(self, result: JobResult) -> None:
        _write(self.path / "results" / f"{result.fingerprint}.json", result)

    def alive(self) -> AbstractContextManager[None]:
        """A lock that is held while the run's jobs run. The kernel releases it, however the process ends."""
        return _locked(self.path / "alive")

    def is_alive(self) -> bool:
        with suppress(FileNotFoundError), (self.path / "alive").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def cancel_request(self) -> Path:
        """Making this file cancels the run. A signal would be unsafe, as a stored process id may now be another's."""
        return self.path / "cancel"


@dataclass(frozen=True)
class LocalStore:
    """The folder `.ci-bot/` of one repository."""

    path: Path

    def run(self, run_id: int) -> RunFolder:
        return RunFolder(self.path / "runs" / str(run_id))

    def run_ids(self) -> list[int]:
        return [int(folder.name) for folder in self.path.glob("runs/*") if folder.name.isdecimal()]

    def turn(self) -> AbstractContextManager[None]:
        """A lock that allows one plan or report at a time, as the concurrency group does on GitHub."""
        return _locked(self.path / "turn")

    def state(self) -> LocalState:
        state = _read(LocalState, self.path / "state.json") or LocalState(VERSION)
        if state.version > VERSION:
            raise InputError(f"{self.path} is from a newer version of the bot. Upgrade, or delete the folder.")
        return state

    @contextmanager
    def changing(self) -> Iterator[LocalState]:
        state = self.state()
        yield state
        _write(self.path / "state.json", state)

    def next_id(self) -> int:
        with self.changing() as state:
            state.last_id += 1
            # Ids must not come round again, even if the state was deleted and the runs were not.
            while self.run(state.last_id).path.exists():
                state.last_id += 1
            return state.last_id

    def expire_outputs(self) -> None:
        """Deletes the outputs and logs that are too old to reuse. The job records stay, so a green gate stays green."""
        oldest = time.time() - MAX_RESULT_AGE_DAYS * DAY
        for folder in [*self.path.glob("runs/*/out"), *self.path.glob("runs/*/logs")]:
            if folder.stat().st_mtime < oldest:
                remove_tree(folder)
