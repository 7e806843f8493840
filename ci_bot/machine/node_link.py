"""What the bot and its agent on a cluster's node share: the form of their messages, and the summary of a folder.

The messages go through the launcher's standard input and output, so a job's secrets are in no file and no command line.
A launcher prints lines of its own, puts labels before lines, and cuts long ones. So a message travels as short lines
of base64, which carry a mark and are numbered. This module uses only the standard library, as the agent does.
"""

import base64
import hashlib
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

#: Slurm passes output on in pieces of 1,024 bytes, and a whole line must fit into one.
_BYTES_IN_A_LINE = 600
_MAX_DEPTH = 100

Direction = Literal["to", "from"]


class LinesLost(Exception):
    """A line of a message was dropped, repeated or damaged on its way."""


@dataclass(frozen=True)
class NodeMessage:
    """One request of the bot's, or one thing that the agent reports."""

    #: Which agent it is to or from. A launcher can start several, and may give each of them all the input.
    agent: str
    kind: str
    #: The number of the process that it concerns, or 0.
    process: int = 0
    data: bytes = b""


class MessageLines:
    """Turns the messages of one direction into lines, or lines back into messages."""

    def __init__(self, mark: str, direction: Direction) -> None:
        self._start = f"{mark} {direction}"
        self._line = re.compile(rf"{self._start} (\w+) (\d+) (\w+) (\d+) ([A-Za-z0-9+/=]*) (more|end)\s*$".encode())
        self._counts = Counter[str]()
        self._unfinished = defaultdict[str, bytearray](bytearray)

    def encode(self, message: NodeMessage) -> list[bytes]:
        lines = []
        for start in range(0, len(message.data) or 1, _BYTES_IN_A_LINE):
            self._counts[message.agent] += 1
            head = f"{self._start} {message.agent} {self._counts[message.agent]} {message.kind} {message.process}"
            piece = base64.b64encode(message.data[start : start + _BYTES_IN_A_LINE]).decode()
            lines.append(
                f"{head} {piece} {'more' if start + _BYTES_IN_A_LINE < len(message.data) else 'end'}\n".encode()
            )
        return lines

    def decode(self, line: bytes) -> NodeMessage | None:
        """The message that this line completes, if any. Raises `LinesLost` if an earlier line is missing."""
        if not (match := self._line.search(line)):
            return None
        agent, count, kind, process, piece, ending = (group.decode() for group in match.groups())
        self._counts[agent] += 1
        if int(count) != self._counts[agent] or len(piece) % 4:
            raise LinesLost
        self._unfinished[agent] += base64.b64decode(piece)
        return NodeMessage(agent, kind, int(process), bytes(self._unfinished.pop(agent))) if ending == "end" else None


def summarize_folder(folder: str) -> bytes:
    """A hash of the names and sizes of the files below the folder. Two machines that share the folder get the same."""
    files, to_read = [], [(folder, 0)]
    while to_read:
        path, depth = to_read.pop()
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.is_file(follow_symlinks=False):
                        files.append(b"%s %d" % (os.fsencode(entry.path), entry.stat().st_size))
                    elif entry.is_dir(follow_symlinks=False) and depth <= _MAX_DEPTH:
                        to_read.append((entry.path, depth + 1))
    return hashlib.sha256(b"\0".join(sorted(files))).digest()
