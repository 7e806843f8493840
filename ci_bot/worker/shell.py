"""Runs a target's `setup`, `command` or `test`, and leaves no process of it behind."""

import os
import select
import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ci_bot.errors import EnvironmentFault
from ci_bot.machine.processes import ProcessGroup
from ci_bot.masking import Masker

if TYPE_CHECKING:
    from ci_bot.machine.allocation import Allocation

TAIL_LINES = 60
TAIL_LINE_CHARACTERS = 300
# Output without line ends is passed on in pieces of this size.
_LINE_BYTES = 1 << 16
_HELD_BACK_BYTES = 1 << 12
# No pipe holds more than this, so one read empties it.
_READ_BYTES = 1 << 20
_POLL_SECONDS = 0.1
_BASH_OPTIONS = ("--noprofile", "--norc", "-eo", "pipefail", "-c", "--")


@dataclass(frozen=True)
class ScriptOutcome:
    """How a script ended."""

    #: The exit status. It is None if the script ran out of time, and negative if a signal ended it.
    status: int | None
    #: The last lines that the script printed.
    log_tail: str

    @property
    def how_it_failed(self) -> str:
        """The end of a sentence that starts with the script's name, as in "the test failed with exit status 1"."""
        if self.status and self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"failed with exit status {self.status}"


class _OutputReader:
    """Splits a script's output into lines, masks the secrets in them, and keeps the last ones."""

    def __init__(self, on_line: Callable[[str], None], mask: Masker) -> None:
        self._on_line = on_line
        self._mask = mask
        self._unfinished = b""
        self.tail: deque[str] = deque(maxlen=TAIL_LINES)

    def read(self, pipe: int, seconds: float) -> bool:
        """Waits up to `seconds` for output, and passes it on. Returns False once the pipe is closed."""
        if not select.select([pipe], [], [], seconds)[0]:
            return True
        chunk = os.read(pipe, _READ_BYTES)
        self.take(chunk)
        return bool(chunk)

    def take(self, chunk: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for line in lines:
            self._pass_on(line)
        if len(self._unfinished) >= _LINE_BYTES:
            # The last bytes are held back. They may be the start of a secret, which can be masked only when whole.
            hidden = self._mask(self._unfinished.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            self._pass_on(hidden[:-_HELD_BACK_BYTES])
            self._unfinished = hidden[-_HELD_BACK_BYTES:]

    def flush(self) -> None:
        if self._unfinished:
            self._pass_on(self._unfinished)
            self._unfinished = b""

    def _pass_on(self, raw: bytes) -> None:
        # A progress bar redraws its line after each carriage return. The tail keeps only the last drawing.
        for line in self._mask(raw.decode(errors="replace")).removesuffix("\r").split("\r"):
            self._on_line(line)
        self.tail.append(line[:TAIL_LINE_CHARACTERS])


def run_in_bash(
    script: str, folder: Path, env: Mapping[str, str], deadline: float, on_line: Callable[[str], None], mask: Masker
) -> ScriptOutcome:
    """Runs the script until it ends or `time.monotonic()` reaches `deadline`, and kills all that it left running."""
    if not (bash := shutil.which("bash")):
        raise EnvironmentFault("bash is not installed. Install it, on the runner or in the target's `container`.")
    output = _OutputReader(on_line, mask)
    with ProcessGroup() as group:
        command = [bash, *_BASH_OPTIONS, script]
        child = group.start(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert child.stdout
        with child.stdout as pipe:
            # The loop waits for the process and not for the end of its output, because the script can close the pipe
            # early, and a daemon that it started can hold the pipe open.
            while child.poll() is None and (left := deadline - time.monotonic()) > 0:
                if not output.read(pipe.fileno(), min(left, _POLL_SECONDS)):
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(left)
            status = child.poll()
            group.kill()
            output.read(pipe.fileno(), 0)
    output.flush()
    return ScriptOutcome(status, "\n".join(output.tail))


def run_in_allocation(
    allocation: "Allocation",
    script: str,
    env: Mapping[str, str],
    deadline: float,
    on_line: Callable[[str], None],
    mask: Masker,
) -> ScriptOutcome:
    """Does what `run_in_bash` does, on a cluster's node. Raises `AllocationFault` if the allocation is lost."""
    output = _OutputReader(on_line, mask)
    process = allocation.start(["bash", *_BASH_OPTIONS, script], env, is_script=True)
    try:
        while process.status is None and (left := deadline - time.monotonic()) > 0:
            output.take(process.read(left))
        status = process.status
        output.take(process.kill())
    finally:
        output.flush()
    return ScriptOutcome(status, "\n".join(output.tail))
