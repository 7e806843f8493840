"""Times whole processes, and compares the bot's times with a peer's."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_bot.machine.capacity import cores

CI_BOT = [sys.executable, "-m", "ci_bot"]

# An installed package comes with compiled bytecode. So the timed bot may keep its bytecode too, in a temporary folder,
# even if PYTHONDONTWRITEBYTECODE is set.
_BYTECODE = tempfile.TemporaryDirectory(prefix="ci-bot-bytecode-")
_ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _BYTECODE.name}

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timed:
    """The time and the memory that one command took, and what it printed."""

    seconds: float
    #: The CPU time of the process and all its children. A busy machine disturbs this less than it does `seconds`.
    cpu_seconds: float
    #: The peak memory of the largest single process.
    peak_bytes: int
    stdout: str


def timed(command: Command, cwd: Path, env: Mapping[str, str] | None = None) -> Timed:
    """Runs a command that must succeed, with the variables in `env` added to those of this process."""
    with tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=cwd, env={**_ENVIRONMENT, **(env or {})}, stdout=subprocess.PIPE, stderr=stderr, text=True
        ) as process:
            assert process.stdout
            stdout = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - started
        if status:
            stderr.seek(0)
            sys.exit(f"{command} failed:\n{stdout}{stderr.read().decode()}")
    return Timed(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, stdout)


def timed_together(
    commands: Sequence[Command], cwd: Path, env: Mapping[str, str] | None = None, at_once: int | None = None
) -> Timed:
    """Times many calls of one program, run on every core or `at_once` at a time.

    xargs starts the calls, because starting them from Python would slow them down.
    """
    ((program, words),) = {(command[0], len(command) - 1) for command in commands}
    with tempfile.NamedTemporaryFile("w") as arguments:
        arguments.write("".join(f"{word}\0" for command in commands for word in command[1:]))
        arguments.flush()
        return timed(["xargs", "-0", "-a", arguments.name, f"-n{words}", f"-P{at_once or cores()}", program], cwd, env)


def spread(figures: Sequence[float], unit: str) -> str:
    return f"{statistics.median(figures):.2f}{unit} ({min(figures):.2f} to {max(figures):.2f})"


def compare(title: str, ours: Callable[[], Timed], peer: Callable[[], Timed], rounds: int) -> None:
    """Times the bot and its peer, and prints the median, the lowest and the highest figure of each.

    After one run of the bot to warm up, the two take turns, so that a change in the machine's load affects both.
    """
    ours()
    pairs = [(ours(), peer()) for _ in range(rounds)]
    print(title)
    for name, runs in zip(("ours", "peer"), zip(*pairs, strict=True), strict=True):
        cpu = statistics.median(run.cpu_seconds for run in runs)
        print(f"  {name}   {spread([run.seconds for run in runs], ' s')}, {cpu:.2f} s of CPU")
    print(f"  ratio  {spread([theirs.seconds / mine.seconds for mine, theirs in pairs], 'x')}")
    print(f"  {rounds} rounds on {cores()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
