"""One place in the pool: the processes and the scratch folder of one compile at a time."""

import os
import select
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from ci_bot.machine.processes import ProcessGroup

MAX_OUTPUT_BYTES = 16 << 20
_POLL_SECONDS = 0.05


class CompileStopped(Exception):
    """The build no longer wants the result."""


class CompileTimedOut(Exception):
    """The job's time is up."""


class StopCondition(NamedTuple):
    """When to give up."""

    stop: threading.Event
    #: By `time.monotonic()`.
    deadline: float

    def check(self) -> None:
        if self.stop.is_set():
            raise CompileStopped
        if time.monotonic() >= self.deadline:
            raise CompileTimedOut


class FinishedProcess(NamedTuple):
    #: Negative for a signal.
    status: int
    output: bytes
    peak_bytes: int = 0


class CompileSlot:
    """Starts nothing until it is used, and can be used again after `close`."""

    def __init__(self) -> None:
        self._open: tuple[ProcessGroup, Path] | None = None
        self._server: subprocess.Popen[bytes] | None = None
        self._server_made_from: object = None

    def _group_and_scratch(self) -> tuple[ProcessGroup, Path]:
        if not self._open:
            scratch = Path(tempfile.mkdtemp(prefix="ci-bot-compile-"))
            self._open = ProcessGroup(scratch), scratch
        return self._open

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, so that no earlier output passes for a failed compile's. An exception ends all processes."""
        try:
            folder = self._group_and_scratch()[1] / "work"
            folder.mkdir()
            yield folder
            shutil.rmtree(folder)
        except BaseException:
            self.close()
            raise

    def run(
        self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], stop_when: StopCondition
    ) -> FinishedProcess:
        group, scratch = self._group_and_scratch()
        child = group.start(
            command, cwd=cwd, env={**env, "TMPDIR": str(scratch)}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return _wait_for_exit(child, _read_output(child, stop_when), stop_when)

    def ask(
        self, server: Sequence[str | Path], env: Mapping[str, str], request: bytes, stop_when: StopCondition
    ) -> bytes | FinishedProcess:
        """The answer, ended by a NUL, of a server that stays for the next request; or how it died."""
        if self._server_made_from != (server, env):
            self.end_server()
        if not self._server:
            pipe = subprocess.PIPE
            self._server = self._group_and_scratch()[0].start(
                server, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
            )
            self._server_made_from = server, env
        assert self._server.stdin
        with suppress(BrokenPipeError):
            self._server.stdin.write(request + b"\n")
            self._server.stdin.flush()
        output = _read_output(self._server, stop_when, until=b"}\0")
        if output.endswith(b"}\0"):
            return output[:-1]
        died = _wait_for_exit(self._server, output, stop_when)
        self.end_server()
        return died

    def end_server(self) -> None:
        if server := self._server:
            self._server = None
            server.kill()
            with suppress(BrokenPipeError), server:
                pass

    def close(self) -> None:
        self.end_server()
        if self._open:
            self._open[0].kill()
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_output(child: subprocess.Popen[bytes], stop_when: StopCondition, until: bytes | None = None) -> bytes:
    assert child.stdout
    readable = select.poll()
    readable.register(child.stdout, select.POLLIN)
    output = bytearray()
    while not (until and output.endswith(until)):
        stop_when.check()
        if readable.poll(_POLL_SECONDS * 1000):
            if not (chunk := os.read(child.stdout.fileno(), 1 << 16)):
                break
            output += chunk
            # The first error is at the start, and a server's answer is at the end.
            del output[MAX_OUTPUT_BYTES // 2 : -MAX_OUTPUT_BYTES // 2]
    return bytes(output)


def _wait_for_exit(child: subprocess.Popen[bytes], output: bytes, stop_when: StopCondition) -> FinishedProcess:
    assert child.stdout
    child.stdout.close()
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        stop_when.check()
        time.sleep(0.001)
    child.returncode = os.waitstatus_to_exitcode(ended[1])
    return FinishedProcess(child.returncode, output, ended[2].ru_maxrss * 1024)
