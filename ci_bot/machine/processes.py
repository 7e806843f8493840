"""Child processes that cannot outlive their purpose, even if this process is killed."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

# The guard leads the group and waits for the end of a pipe, which comes however this process ends. Programs such as
# ninja and timeout leave the group, so it first finds those by a variable that they inherited.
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
    """Processes that end together, with all that they started. `scratch` is a folder to delete when they have."""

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
        """`subprocess.Popen` in this group. Its input is empty unless `stdin` is given."""
        options.setdefault("stdin", subprocess.DEVNULL)
        child = subprocess.Popen(command, env={**env, self._mark: "1"}, process_group=self._guard.pid, **options)
        self._children = [earlier for earlier in self._children if earlier.returncode is None] + [child]
        return child

    def kill(self) -> None:
        """Ends every process, and waits until they are gone. Any thread may call it, and more than once."""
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
