"""Finds the processes that a test caused, by a mark that the test put in their environment."""

import time
from contextlib import suppress
from pathlib import Path


def processes_with(mark):
    """The id and the command line of each live process whose environment holds the mark."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark.encode() in file.read_bytes():
                found[int(file.parent.name)] = (file.parent / "cmdline").read_bytes().decode()
    return found


def running(mark, program):
    """The ids of the marked processes whose command line contains `program`."""
    return [pid for pid, command in processes_with(mark).items() if program in command]


def eventually(condition, seconds=60):
    """Waits until `condition()` is true or the time is up, and returns its last value."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
