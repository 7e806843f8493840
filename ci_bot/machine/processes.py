"""Starts child processes in a group that can be killed as a whole, and that also ends if the bot itself is killed."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

# The guard is a shell that leads the process group. It waits until its input pipe closes, which happens however the
# bot's process ends, and then kills the group. Programs such as ninja and timeout move processes out of the group, so
# the guard first finds and kills those by an environment variable that they inherited. $1 is that variable's name, and
# $2 is a folder to delete.
_GUARD = """\
trap '' INT TERM HUP
read -r _
for _ in 1 2 3 4 5; do
  found=
  for file in $(grep -lsF -e "$1=" /proc/[0-9]*/environ); do
    file=${file#/proc/}; kill -9 "${file%/environ}"; found=yes
  done
  [ "$found" ] || break
done
[ -z "$2" ] || rm -rf -- "$2"
kill -9 0
"""
_GUARD_TIMEOUT_SECONDS = 5


class ProcessGroup:
    """Child processes that are killed together, with all that they started. `scratch` is deleted when they are."""

    def __init__(self, scratch: Path | None = None) -> None:
        self._mark = f"CI_BOT_GROUP_{os.urandom(8).hex()}"
        self._children: list[subprocess.Popen[bytes]] = []
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "ci-bot-guard", self._mark, scratch or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            process_group=0,
        )

    def start(
        self, command: Sequence[str | Path], *, env: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Starts a process in this group, with the options of `subprocess.Popen`. Its input is empty by default."""
        options.setdefault("stdin", subprocess.DEVNULL)
        child = subprocess.Popen(command, env={**env, self._mark: "1"}, process_group=self._guard.pid, **options)
        self._children = [earlier for earlier in self._children if earlier.returncode is None] + [child]
        return child

    def kill(self) -> None:
        """Kills every process and waits until they are gone. It may be called from any thread, and more than once."""
        assert self._guard.stdin
        self._guard.stdin.close()
        try:
            self._guard.wait(_GUARD_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.wait()
        for child in self._children:
            child.kill()
            child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
