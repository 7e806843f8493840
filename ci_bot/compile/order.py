"""The input and the output of `compile_jobs` for one job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries.manifest import ManifestEntry
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.model.result import CompileTime


@dataclass(frozen=True)
class CompileOrder:
    """A request to compile one job's `sources`."""

    job: Job
    #: The checkout that holds the sources.
    root: Path
    #: The job's inputs, as sorted paths relative to `root`.
    paths: Sequence[str]
    #: An empty folder for the archives, the PTX and the dumps.
    out: Path
    env: Mapping[str, str]
    #: When the job's time is up, as a value of `time.monotonic()`.
    deadline: float
    #: The end of the message for a compile that runs out of time. It says which limit that was, and how to raise it.
    timeout: str = "Raise `timeout_minutes`."


@dataclass(frozen=True)
class CompiledJob:
    """What came of compiling one job's `sources`."""

    #: Each failing file's first error.
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    images: tuple[GpuImage, ...] = ()
    #: How many cubins were compiled, and how many came from the compile cache.
    compiled: int = 0
    cached: int = 0
    compile_times: tuple[CompileTime, ...] = ()
    #: Whether the job was stopped before its end, without having a problem of its own.
    cancelled: bool = False
    #: Whether the machine, and not the code, is to blame for one of the problems.
    fault: bool = False
    #: The files to list in the manifest. Dumps are left out, so that asking for a dump changes nothing else.
    files: tuple[ManifestEntry, ...] = ()
    #: What the compilers printed.
    log: str = ""
