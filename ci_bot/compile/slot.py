"""Runs the child processes of one compile at a time, and ends them when the build stops or the time is up."""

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
    """The build was stopped, so this compile's result is not wanted."""


class CompileTimedOut(Exception):
    """The job's time ran out before this compile ended."""


class StopCondition(NamedTuple):
    """Says when a compile must give up: when the build sets `stop`, or when the job's deadline passes."""

    stop: threading.Event
    #: A value of `time.monotonic()`.
    deadline: float

    def check(self) -> None:
        if self.stop.is_set():
            raise CompileStopped
        if time.monotonic() >= self.deadline:
            raise CompileTimedOut


class FinishedProcess(NamedTuple):
    """The exit status, the output and the peak memory of a child process that has ended."""

    #: The exit status, or minus the number of the signal that killed the process.
    status: int
    output: bytes
    peak_bytes: int = 0


class CompileSlot:
    """The scratch folder and the child processes that one thread compiles with.

    A slot creates nothing until it is first used, and it can be used again after `close`.
    """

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
        """An empty folder for one compile, so that an earlier compile's output is never taken for this one's.

        If the block raises, every process of the slot is killed.
        """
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
        """Sends a request to a server process, and returns its answer. If the server dies, returns how it ended.

        `server` is the command that starts it. The process stays for the next request with the same command and
        environment. It must end each answer with a JSON object and a NUL byte.
        """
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
        """Kills the slot's processes and deletes its scratch folder."""
        self.end_server()
        if self._open:
            self._open[0].kill()
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_output(child: subprocess.Popen[bytes], stop_when: StopCondition, until: bytes | None = None) -> bytes:
    """Reads until the child closes its output, or until the output ends with `until`."""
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
            # Output that is too long loses its middle: the first error is at the start, and a server's answer is at the
            # end.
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
