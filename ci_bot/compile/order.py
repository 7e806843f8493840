"""What the compile step is asked for one job, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries.manifest import ManifestEntry
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.model.result import CompileTime


@dataclass(frozen=True)
class CompileOrder:
    job: Job
    root: Path
    #: The files that the job sees, sorted.
    paths: Sequence[str]
    #: An empty folder for the archives, the PTX and the dumps.
    out: Path
    env: Mapping[str, str]
    #: By `time.monotonic()`.
    deadline: float
    #: The limit behind the deadline and the remedy, for the message of a compile that meets it.
    timeout: str = "Raise `timeout_minutes`."


@dataclass(frozen=True)
class CompiledJob:
    #: Each failing file's first error.
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    images: tuple[GpuImage, ...] = ()
    compiled: int = 0
    cached: int = 0
    compile_times: tuple[CompileTime, ...] = ()
    #: Stopped before its end, with no problem of its own.
    cancelled: bool = False
    #: The machine is to blame for a problem.
    fault: bool = False
    #: For the manifest. Dumps are not among them, so that a dump changes nothing else.
    files: tuple[ManifestEntry, ...] = ()
    #: What the compilers said.
    log: str = ""
