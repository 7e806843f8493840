"""The process of `gpu_child.py`, on this machine or in an allocation. `gpu.CudaDriver` treats the two alike."""

import select
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ci_bot.machine.allocation import Allocation

_COMMAND = (sys.executable, "-I", "-S", str(Path(__file__).with_name("gpu_child.py")))


class LocalDriverProcess:
    """The driver's process as a child of the bot."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._child = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
            start_new_session=True,
        )

    def write(self, *pieces: bytes) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.writelines(pieces)
            self._child.stdin.flush()

    def read_line(self, seconds: float) -> bytes | None:
        """The line is empty if the process has died. If none comes in time, this kills the process and returns None."""
        assert self._child.stdout
        if select.select([self._child.stdout], [], [], seconds)[0]:
            return self._child.stdout.readline()
        self._child.kill()
        return None

    def stop(self, seconds: float) -> None:
        assert self._child.stdin and self._child.stdout
        self._child.kill()
        self._child.stdout.close()
        with suppress(BrokenPipeError):
            self._child.stdin.close()
        # The wait has a limit, because a process that is stuck inside the driver's kernel module survives a kill.
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)


class NodeDriverProcess:
    """The driver's process on a cluster's node. Its methods mean the same as those of `LocalDriverProcess`."""

    def __init__(self, env: Mapping[str, str], allocation: "Allocation") -> None:
        self._process = allocation.start(_COMMAND, env, is_script=False)

    def write(self, *pieces: bytes) -> None:
        self._process.write(b"".join(pieces))

    def read_line(self, seconds: float) -> bytes | None:
        line, deadline = b"", time.monotonic() + seconds
        while not line.endswith(b"\n"):
            if self._process.status is not None:
                return b""
            if (left := deadline - time.monotonic()) <= 0:
                self._process.stop(0)
                return None
            line += self._process.read(left)
        return line

    def stop(self, seconds: float) -> None:
        self._process.stop(seconds)
