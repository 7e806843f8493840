"""Runs a launcher, such as srun, and ends it in a way that lets it give its allocation back."""

import os
import select
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# A launcher that is killed outright cannot tell the cluster, and its job stays in the queue or keeps its GPUs. So this
# guard, unlike that of `ProcessGroup`, first sends SIGTERM and gives the launcher half a minute. It reads the id of the
# launcher's process group, and acts when its input closes, which happens however the bot's process ends.
_GUARD = """\
trap '' INT TERM HUP
read -r group || exit
read -r _
kill -TERM "-$group"
tries=300
while kill -0 "-$group"; do
  [ $((tries -= 1)) -gt 0 ] || { kill -KILL "-$group"; break; }
  sleep 0.1
done
"""
_READ_BYTES = 1 << 20


class LauncherProcess:
    """A launcher and its three pipes. No call blocks for longer than it is told to, except `stop`."""

    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "ci-bot-guard"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            start_new_session=True,
        )
        assert self._guard.stdin
        pipe = subprocess.PIPE
        try:
            self._child = subprocess.Popen(
                command, bufsize=0, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError:
            self._guard.communicate()
            raise
        os.write(self._guard.stdin.fileno(), b"%d\n" % self._child.pid)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._input = self._child.stdin
        os.set_blocking(self._input.fileno(), False)
        self._unsent = bytearray()
        #: Each output pipe that is still open, and the start of its next line.
        self._outputs = {self._child.stdout: b"", self._child.stderr: b""}
        #: The exit status. It is set only when all that the launcher printed has been read.
        self.status: int | None = None

    def send(self, data: bytes) -> None:
        """The data goes out during later calls of `read_lines`."""
        self._unsent += data

    def close_input(self) -> None:
        self._unsent.clear()
        self._input.close()

    def read_lines(self, seconds: float) -> list[bytes]:
        """Waits up to `seconds` for the launcher to print or to take input. Returns the new lines of both outputs."""
        status = self._child.poll()
        sending = [self._input] if self._unsent else []
        readable, writable, _ = select.select(list(self._outputs), sending, [], seconds if status is None else 0)
        if writable:
            try:
                del self._unsent[: self._input.write(self._unsent[:_READ_BYTES]) or 0]
            except BrokenPipeError:
                self._unsent.clear()
        lines = []
        for pipe in readable:
            chunk = pipe.read(_READ_BYTES)
            *whole, rest = (self._outputs.pop(pipe) + chunk).split(b"\n")
            if chunk and status is None and len(rest) < _READ_BYTES:
                self._outputs[pipe] = rest
            else:
                whole.append(rest)
                self._outputs.update({pipe: b""} if chunk else {})
            lines += whole
        # No pipe holds more than one read takes, so nothing is left of a launcher that had ended before the read.
        self.status = status
        return lines

    def stop(self) -> None:
        """Ends the launcher and what it started here, and waits until they are gone."""
        assert self._guard.stdin and self._child.stdout and self._child.stderr
        self.close_input()
        self._guard.stdin.close()
        # The outputs are emptied meanwhile, because a launcher that is stuck on a full pipe cannot clean up.
        while self._guard.poll() is None:
            self.read_lines(0.02)
            with suppress(subprocess.TimeoutExpired):
                self._guard.wait(0.02)
        self._child.kill()
        self._child.wait()
        self._child.stdout.close()
        self._child.stderr.close()
