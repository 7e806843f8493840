"""The bot's side of its pytest plugin: it installs the plugin, gives it orders, and reads what it has recorded."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from ci_bot.folders import remove_tree
from ci_bot.worker.steps.run_test.calls import UNFINISHED_MESSAGE, CaseState, RunnerCall, SeenCase

_MODULE = "ci_bot_pytest"
_NO_AUTOLOAD = "PYTEST_DISABLE_PLUGIN_AUTOLOAD"
# This matches only where the shell takes the word as an assignment, and so not in Python code within the script.
_SETS_PYTHONPATH = re.compile(
    r"""((?:^\(?|[;&|]|\s\(|\b(?:env|export|do|then|else|time) )[ \t]*(?:\w+=(?:"[^"]*"|[^\s",])*[ \t]+)*?"""
    r"PYTHONPATH=)(?=([^\s;&|])?)",
    re.MULTILINE,
)
_MAX_RECORD_BYTES = 256 << 20
#: Of the events of one test, the first in this list decides how it ended. A test with subtests can have several.
_STATES: dict[str, CaseState] = {
    "teardown failed": "failed",
    "failed": "failed",
    "excused": "excused",
    "passed": "passed",
    "skipped": "skipped",
}


class PytestPlugin:
    """A copy of the plugin in a folder of the job's own.

    pytest finds it as it finds an installed package, through PYTHONPATH. Naming it in PYTEST_PLUGINS would stop any
    pytest that has lost that path. This way such a pytest runs all its tests, which can hide nothing.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._records, self._orders = folder / "python", folder / "records", folder / "orders.json"

    def install(self, orders: Mapping[str, object]) -> None:
        """Prepares one attempt, and removes the records of the one before."""
        for folder in (self._path, self._records, self._orders):
            remove_tree(folder)
        self._records.mkdir(parents=True)
        (package := self._path / f"{_MODULE}-1.dist-info").mkdir(parents=True)
        (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_MODULE}\nVersion: 1\n")
        (package / "entry_points.txt").write_text(f"[pytest11]\n{_MODULE} = {_MODULE}\n")
        source = files("ci_bot.worker.pytest_plugin") / f"{_MODULE}.py"
        (self._path / source.name).write_bytes(source.read_bytes())
        self._orders.write_text(json.dumps({**orders, "records": str(self._records)}))

    def variables(self, environment: Mapping[str, str], script: str) -> dict[str, str]:
        variables = {
            "CI_BOT_PYTEST": str(self._orders),
            "CI_BOT_PYTHONPATH": str(self._path),
            "PYTHONPATH": ":".join(filter(None, [environment.get("PYTHONPATH"), str(self._path)])),
        }
        if not environment.get("PYTHONPATH") and re.search(r"\$PYTHONPATH\b|\$\{PYTHONPATH\}", script):
            # Without the plugin, `src:$PYTHONPATH` would have an empty entry, which stands for the current folder.
            variables["PYTHONPATH"] += ":"
        if environment.get(_NO_AUTOLOAD) or _NO_AUTOLOAD in script or "--disable-plugin-autoload" in script:
            variables["PYTEST_PLUGINS"] = ",".join(filter(None, [environment.get("PYTEST_PLUGINS"), _MODULE]))
        return variables

    def calls(self) -> list[RunnerCall]:
        return [_read_record(file) for file in sorted(self._records.glob("*.jsonl")) if file.is_file()]


def keeping_the_plugin(script: str) -> str:
    """Adds the plugin's folder wherever the script sets PYTHONPATH, as in `PYTHONPATH=site pytest`."""
    return _SETS_PYTHONPATH.sub(lambda match: match[1] + '"$CI_BOT_PYTHONPATH"' + (":" if match[2] else ""), script)


def _read_record(file: Path) -> RunnerCall:
    call = RunnerCall("pytest", file.stem)
    events: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    try:
        with file.open("rb") as stream:
            for line in stream.read(_MAX_RECORD_BYTES).splitlines():
                event, name, junit_name, message = map(str, json.loads(line))
                if event == "error":
                    call.errors.append(junit_name)
                elif event == "selected":
                    call.selected.add(name)
                elif name:
                    events[name, junit_name].setdefault(event, message)
                call.had_more_tests |= event == "left out"
                call.is_complete |= event == "complete"
    except (OSError, ValueError, TypeError, RecursionError):
        # As after any error outside a test, no pass of this attempt is then relied on.
        call.errors.append("")
    call.cases = {name: _case(name, junit_name, seen) for (name, junit_name), seen in events.items()}
    return call


def _case(name: str, junit_name: str, events: Mapping[str, str]) -> SeenCase:
    event = next((event for event in _STATES if event in events), "skipped")
    if "ended" not in events and _STATES[event] != "failed":
        # If it has a result already, it was in its teardown.
        return SeenCase(name, "failed", UNFINISHED_MESSAGE, junit_name, True, failed_in_teardown=event in events)
    return SeenCase(name, _STATES[event], events.get(event, ""), junit_name, False, event == "teardown failed")
