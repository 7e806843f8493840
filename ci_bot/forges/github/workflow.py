"""The workflow step in which this process runs: its variables, its outputs and its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_bot.errors import EnvironmentFault, quoted


@dataclass(frozen=True)
class WorkflowStep:
    """Reads and writes through the environment variables that the Actions runner sets for a step."""

    environ: Mapping[str, str]

    def text(self, name: str) -> str:
        if not self.environ.get(name):
            raise EnvironmentFault(
                f"{name} is not set. `ci-bot event` runs in the bot's workflow; here, use `ci-bot local`."
            )
        return self.environ[name]

    def number(self, name: str) -> int:
        if not self.text(name).isdecimal():
            raise EnvironmentFault(f"{name} is {quoted(self.text(name))}, where GitHub gives a number.")
        return int(self.text(name))

    @property
    def attempt(self) -> int:
        return self.number("GITHUB_RUN_ATTEMPT") if self.environ.get("GITHUB_RUN_ATTEMPT") else 1

    def set_outputs(self, outputs: Mapping[str, str]) -> None:
        """No value needs a delimiter, because each is one line of JSON or base64."""
        self._append(self.text("GITHUB_OUTPUT"), "".join(f"{name}={value}\n" for name, value in outputs.items()))

    def summarize(self, markdown: str) -> None:
        if markdown and (path := self.environ.get("GITHUB_STEP_SUMMARY")):
            self._append(path, f"{markdown}\n")

    @staticmethod
    def _append(path: str, text: str) -> None:
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
