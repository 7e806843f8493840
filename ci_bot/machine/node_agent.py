"""The agent: the one program that a launcher starts. It holds the allocation, and starts processes there on request.

`allocation.Allocation` is the other end. The agent handles no signal on purpose. When the cluster takes the allocation
away, the agent dies with the test, so a test that answers SIGTERM by exiting with 0 is not taken for a pass.
"""

import json
import os
import queue
import select
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

if __name__ == "__main__":
    # The agent runs without site-packages, which are slow to read over a network. It needs only these modules.
    sys.path.append(str(Path(__file__).parents[2]))

from ci_bot.machine.node_link import MessageLines, NodeMessage, summarize_folder
from ci_bot.machine.processes import ProcessGroup

#: The bot answers the agent's greeting at once. If no answer comes, the agent must not keep the GPUs.
_FIRST_REQUEST_SECONDS = 120
_READ_BYTES = 1 << 20
_POLL_SECONDS = 0.1


class NodeAgent:
    """Answers the bot's requests until its input closes."""

    def __init__(self, mark: str) -> None:
        self._name = os.urandom(4).hex()
        self._requests, self._reports = MessageLines(mark, "to"), MessageLines(mark, "from")
        self._lock = threading.Lock()
        #: By the number of a process: what is still to be written to its input, and whether it is to be killed.
        self._inputs: dict[int, queue.SimpleQueue[bytes]] = {}
        self._doomed: set[int] = set()

    def serve(self) -> str | None:
        """Returns None if the bot said goodbye, and otherwise what went wrong."""
        self._report("hello", data=os.fsencode(os.uname().nodename))
        if not select.select([sys.stdin], [], [], _FIRST_REQUEST_SECONDS)[0]:
            return "ci-bot: no request has reached the node."
        for line in sys.stdin.buffer:
            if (request := self._requests.decode(line)) is None:
                continue
            if request.agent != self._name:
                return "ci-bot: another task has the job."
            if request.kind == "goodbye":
                self._report("goodbye")
                return None
            self._handle(request)
        return "ci-bot: the standard input on the node has closed."

    def _handle(self, request: NodeMessage) -> None:
        match request.kind:
            case "start":
                self._inputs[request.process] = queue.SimpleQueue()
                threading.Thread(target=self._run, args=(request.process, request.data), daemon=True).start()
            case "input":
                self._inputs[request.process].put(request.data)
            case "kill":
                self._doomed.add(request.process)
            case "summarize":
                self._report("summarize", data=summarize_folder(os.fsdecode(request.data)))
            case "rename":
                old, new = json.loads(request.data)
                with suppress(OSError):
                    Path(old).rename(new)
                self._report("rename")

    def _run(self, number: int, description: bytes) -> None:
        """Runs one process, and reports its output. The report of its end comes when nothing is left of it."""
        wanted = json.loads(description)
        program, *arguments = wanted["command"]
        is_script = wanted["is_script"]
        of_the_node = {name: value for name, value in os.environ.items() if name not in wanted["withheld"]}
        with ProcessGroup() as group:
            try:
                child = group.start(
                    [shutil.which(program) or program, *arguments],
                    cwd=wanted["folder"],
                    env=wanted["inherited"] | of_the_node | wanted["own"],
                    stdin=subprocess.DEVNULL if is_script else subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if is_script else subprocess.DEVNULL,
                )
            except (OSError, ValueError) as error:
                self._report("unstarted", number, f"{program}: {error}".encode(errors="replace"))
                return
            if child.stdin:
                threading.Thread(target=_feed, args=(child.stdin, self._inputs[number]), daemon=True).start()
            assert child.stdout
            # A daemon that a script started can hold the pipe open, so the loop waits for the process itself.
            while child.poll() is None and number not in self._doomed:
                if not self._pass_on(number, child.stdout, _POLL_SECONDS):
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(_POLL_SECONDS)
        with child.stdout:
            self._pass_on(number, child.stdout, 0)
        self._report("ended", number, b"%d" % child.returncode)

    def _pass_on(self, number: int, pipe: IO[bytes], seconds: float) -> bool:
        """Waits up to `seconds` for output, and reports it. Returns False once the pipe is closed."""
        if not select.select([pipe], [], [], seconds)[0]:
            return True
        if chunk := os.read(pipe.fileno(), _READ_BYTES):
            self._report("output", number, chunk)
        return bool(chunk)

    def _report(self, kind: str, process: int = 0, data: bytes = b"") -> None:
        # Each line is one small write, which a pipe keeps whole even if a second agent writes to it too.
        with self._lock:
            for line in self._reports.encode(NodeMessage(self._name, kind, process, data)):
                os.write(sys.stdout.fileno(), line)


def _feed(pipe: IO[bytes], inputs: queue.SimpleQueue[bytes]) -> None:
    """This has a thread of its own, so that a driver which hangs and reads nothing can still be killed."""
    with suppress(OSError):
        while True:
            pipe.write(inputs.get())
            pipe.flush()


if __name__ == "__main__":
    # The guard of each `ProcessGroup` kills whatever is still running when the agent exits.
    sys.exit(NodeAgent(sys.argv[1]).serve())
