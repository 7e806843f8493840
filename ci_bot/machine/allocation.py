"""An allocation: a place on a cluster's node, which a launcher gets and in which the bot then runs several processes.

The launcher is called once, and starts `node_agent.py`. The bot takes each exit status from the agent, and never from
the launcher, which may exit with 0 although nothing ran. Start with `Allocation`.
"""

import json
import logging
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Self

from ci_bot.errors import EnvironmentFault
from ci_bot.machine.launcher_process import LauncherProcess
from ci_bot.machine.node_link import LinesLost, MessageLines, NodeMessage, summarize_folder

_log = logging.getLogger(__name__)

#: How long the node may take to answer, or to show a file. NFS can show an old listing of a folder for a minute.
NODE_PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 0.1
_LAUNCHER_LINES_SHOWN = 3
_SHARE_IT = "Put the runner's work folder on a file system that the nodes share, under the same path."


class AllocationFault(EnvironmentFault):
    """The launcher gave no allocation, gave one that cannot be used, or lost it."""


class Allocation:
    """One call of a launcher. Making this object joins the cluster's queue, and `close` leaves it or frees the node.

    After one `AllocationFault`, every later use raises the same fault. So no caller can catch it and go on to a pass.
    """

    def __init__(
        self,
        launcher: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        on_line: Callable[[str], None] = lambda line: None,
        mask: Callable[[str], str] = lambda text: text,
        patience: float = NODE_PATIENCE_SECONDS,
        withheld: Collection[str] = (),
    ) -> None:
        """The launcher starts in `folder` with the variables `env`. `on_line` gets the lines that it prints itself.

        No process inherits the variables `withheld` on the node, where the launcher or a profile may have set them.
        """
        self._withheld = sorted(withheld)
        self._folder, self._env, self._on_line, self._mask, self._patience = folder, env, on_line, mask, patience
        self._mark = f"ci-bot-{os.urandom(6).hex()}"
        self._requests, self._reports = MessageLines(self._mark, "to"), MessageLines(self._mark, "from")
        #: The reports that nobody has taken yet, by the number of their process. The agent's own have the number 0.
        self._inbox = defaultdict[int, deque[NodeMessage]](deque)
        self._said = deque[str](maxlen=_LAUNCHER_LINES_SHOWN)
        self._agent, self._processes, self._has_answered, self._is_closed = "", 0, False, False
        self._fault: AllocationFault | None = None
        #: The host name of the node, once the allocation has been granted.
        self.node = ""
        agent = [sys.executable, "-I", "-S", str(Path(__file__).with_name("node_agent.py")), self._mark]
        _log.debug("Starting the launcher %s.", launcher[0])
        try:
            self._launcher = LauncherProcess([*launcher, *agent], folder, env)
        except OSError as error:
            raise AllocationFault(
                f"the launcher {launcher[0]} cannot be started: {error.strerror}. "
                "Install it on the runner, or correct the runner's `launcher` in the policy."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_for_node(self, seconds: float) -> bool:
        """Waits in the cluster's queue. Returns False if the time ran out first."""
        if hello := self.next_report(0, seconds):
            self.node = hello.data.decode(errors="replace")
        return hello is not None

    def require_shared(self, folder: Path) -> None:
        """Checks that the node sees a new file in the folder, and that this machine sees what the node does to it."""
        sent, returned = folder / f".{self._mark}-sent", folder / f".{self._mark}-returned"
        try:
            sent.touch()
            self._ask("rename", json.dumps([str(sent), str(returned)]).encode())
            is_shared = returned.exists()
        except OSError as error:
            self._fail(f"{folder} cannot be written: {error.strerror}. {_SHARE_IT}")
        finally:
            for file in (sent, returned):
                with suppress(OSError):
                    file.unlink()
        if not is_shared:
            self._fail(
                f"the node {self.node} does not share {folder} with the runner, or cannot write there. {_SHARE_IT}"
            )

    def wait_for_same_files(self, folder: Path) -> None:
        """Waits until both machines see the same files in the folder. A report that came late could hide a failure."""
        deadline = time.monotonic() + self._patience
        while self._ask("summarize", os.fsencode(folder)) != summarize_folder(str(folder)):
            if time.monotonic() > deadline:
                self._fail(
                    f"after {self._patience:g} s, the node {self.node} and the runner still see different files in "
                    f"{folder}. Check the shared file system."
                )
            time.sleep(2 * _POLL_SECONDS)

    def start(self, command: Sequence[str], env: Mapping[str, str], *, is_script: bool) -> "NodeProcess":
        """Starts a process on the node. A script has no input, and its errors are part of its output.

        The process gets `env`. What the launcher set on the node, such as `CUDA_VISIBLE_DEVICES`, replaces a value that
        `env` only inherited from this machine, but not one that the job set.
        """
        own = {name: value for name, value in env.items() if self._env.get(name) != value}
        inherited = {name: value for name, value in env.items() if name not in own}
        wanted: dict[str, object] = {
            "command": command,
            "folder": str(self._folder),
            "own": own,
            "inherited": inherited,
        }
        wanted |= {"withheld": self._withheld, "is_script": is_script}
        self._processes += 1
        self.request("start", self._processes, json.dumps(wanted).encode())
        return NodeProcess(self, self._processes)

    def finish(self) -> None:
        """Gives the allocation back, and raises `AllocationFault` unless it was sound to the end."""
        self._ask("goodbye")
        self._launcher.close_input()
        deadline = time.monotonic() + self._patience
        while self._launcher.status is None and time.monotonic() < deadline:
            self._read(_POLL_SECONDS)
        if self._launcher.status:
            self._fail(f"the launcher {self._how_it_ended} at the end of the job.{self._last_words} Check the cluster.")
        self.close()

    def close(self) -> None:
        """Frees the allocation, or leaves the queue. It may be called more than once."""
        if not self._is_closed:
            self._is_closed = True
            self._launcher.stop()

    def request(self, kind: str, process: int = 0, data: bytes = b"") -> None:
        if self._fault:
            raise self._fault
        self._launcher.send(b"".join(self._requests.encode(NodeMessage(self._agent, kind, process, data))))

    def next_report(self, process: int, seconds: float) -> NodeMessage | None:
        """The agent's next report on a process, or None if there is none within `seconds`."""
        if self._fault:
            raise self._fault
        deadline = time.monotonic() + seconds
        while not self._inbox[process]:
            if self._launcher.status is not None:
                self._fail(self._why_it_is_gone())
            if (left := deadline - time.monotonic()) <= 0:
                return None
            self._read(min(left, _POLL_SECONDS))
        report = self._inbox[process].popleft()
        if report.kind == "unstarted":
            self._fail(f"the node {self.node} cannot start {report.data.decode()}. Check what is installed there.")
        return report

    def due_report(self, process: int) -> NodeMessage:
        """Like `next_report`, for a report that a working node sends at once."""
        return self.next_report(process, self._patience) or self._fail(
            f"the node {self.node} did not answer within {self._patience:g} s.{self._last_words} "
            "Check the node, and that the launcher passes standard input on."
        )

    def _ask(self, kind: str, data: bytes = b"") -> bytes:
        self.request(kind, 0, data)
        answer = self.due_report(0)
        self._has_answered = True
        return answer.data

    def _read(self, seconds: float) -> None:
        for line in self._launcher.read_lines(seconds):
            try:
                report = self._reports.decode(line)
            except LinesLost:
                self._fail(
                    "the launcher lost or changed some of the node's output. It must pass every line on as it is."
                )
            if report:
                self._agent = self._agent or report.agent
                if report.agent != self._agent:
                    self._fail(
                        "the launcher started several tasks, and a job is one. "
                        "Give srun --ntasks=1, and let the test start any further processes."
                    )
                self._inbox[report.process].append(report)
            # A terminal echoes the requests. They hold the job's secrets in base64, which no mask would find.
            elif (
                line.strip() and f"{self._mark} to ".encode() not in line and f"{self._mark} from ".encode() not in line
            ):
                text = self._mask(line.decode(errors="replace")).strip()
                self._said.append(text[:300])
                self._on_line(text)

    def _why_it_is_gone(self) -> str:
        ended = f"the launcher {self._how_it_ended}"
        if self._has_answered:
            return (
                f"the allocation on {self.node} was lost: {ended}.{self._last_words} "
                "Run the job again. If the cluster's time limit ended it, raise that."
            )
        if self._agent:
            return f"{ended} before it took a request.{self._last_words} It must pass standard input on to its command."
        if self._launcher.status == 0:
            return (
                f"{ended} and ran nothing.{self._last_words} "
                "It must run the command that follows it, wait for it and pass its output on, as srun does."
            )
        return (
            f"{ended} and ran nothing.{self._last_words} "
            f"Check its options, and that the nodes see the bot's Python, {sys.executable}, on a shared file system."
        )

    @property
    def _how_it_ended(self) -> str:
        status = self._launcher.status or 0
        return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"

    @property
    def _last_words(self) -> str:
        return f' It said: "{" / ".join(self._said)}".' if self._said else ""

    def _fail(self, message: str) -> NoReturn:
        self._fault = AllocationFault(message)
        self.close()
        raise self._fault


class NodeProcess:
    """A process within an allocation."""

    def __init__(self, allocation: Allocation, number: int) -> None:
        self._allocation, self._number = allocation, number
        #: The exit status, which is negative after a signal. It is None until all the output has been read.
        self.status: int | None = None

    def write(self, data: bytes) -> None:
        self._allocation.request("input", self._number, data)

    def read(self, seconds: float) -> bytes:
        """Returns the next output. That is empty if none came within `seconds`, or if the process has ended."""
        return b"" if self.status is not None else self._take(self._allocation.next_report(self._number, seconds))

    def kill(self) -> bytes:
        """Kills the process and all that it started, waits until they are gone, and returns the rest of the output."""
        rest = b""
        if self.status is None:
            self._allocation.request("kill", self._number)
        while self.status is None:
            rest += self._take(self._allocation.due_report(self._number))
        return rest

    def stop(self, seconds: float) -> None:
        """Kills the process, and waits up to `seconds`. It raises nothing, so it cannot cover up an earlier error."""
        with suppress(AllocationFault):
            self._allocation.request("kill", self._number)
            deadline = time.monotonic() + seconds
            while self.status is None and (left := deadline - time.monotonic()) > 0:
                self.read(left)

    def _take(self, report: NodeMessage | None) -> bytes:
        if report and report.kind == "ended":
            self.status = int(report.data)
        return report.data if report and report.kind == "output" else b""
