"""Splits a CMake file into its calls, and notes the conditions around each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from ci_bot.onboarding.scripts.text import line_at

_START = re.compile(r"^[ \t]*(\w+)[ \t]*\(", re.MULTILINE)
_TOKEN = re.compile(r'"((?:\\.|[^"\\])*)"|([()])|([^\s()"]+)', re.DOTALL)
_REFERENCE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class CMakeCall:
    """One call, such as `set(A 1)`. Its name is in lower case, and its arguments have no quotes."""

    name: str
    arguments: tuple[str, ...]
    line: int
    #: The condition of each `if` around the call. In a later branch, it is `NOT` and the conditions so far.
    conditions: tuple[str, ...]

    @property
    def assignment(self) -> tuple[str, tuple[str, ...]] | None:
        """The variable that this call sets or adds to, and the values that it gives."""
        words = self.arguments
        if self.name == "set" and words:
            end = next((at for at, word in enumerate(words) if word in ("CACHE", "PARENT_SCOPE")), None)
            return words[0], words[1:end]
        if self.name in ("list", "string") and len(words) > 1 and words[0] in ("APPEND", "PREPEND"):
            return words[1], words[2:]
        return None

    def yields_to_user(self, variable: str) -> bool:
        """Whether this call only gives `variable` a default, so that `-D` on the command line wins."""
        is_cached = "CACHE" in self.arguments and "FORCE" not in self.arguments
        return is_cached or any(re.search(rf"\b{re.escape(variable)}\b", each) for each in self.conditions)


@cache
def cmake_calls(code: str) -> tuple[CMakeCall, ...]:
    calls: list[CMakeCall] = []
    conditions: list[str] = []
    end = 0
    while start := _START.search(code, end):
        name, (arguments, end) = start[1].lower(), _arguments(code, start.end())
        if name == "if":
            conditions.append(" ".join(arguments))
        elif name in ("else", "elseif") and conditions:
            conditions[-1] = " ".join(["NOT", conditions[-1], *arguments])
        elif name == "endif":
            del conditions[-1:]
        else:
            calls.append(CMakeCall(name, arguments, line_at(code, start.start(1)), tuple(conditions)))
    return tuple(calls)


def with_values(text: str, values: Mapping[str, str]) -> str:
    """Replaces each `${NAME}` whose value is known."""
    return _REFERENCE.sub(lambda match: values.get(match[1], match[0]), text)


def _arguments(code: str, position: int) -> tuple[tuple[str, ...], int]:
    """Returns the arguments that start at `position`, and the position after the call."""
    words, depth = [], 1
    for token in _TOKEN.finditer(code, position):
        if not token[2]:
            words.append(token[3] or token[1])
        elif not (depth := depth + (1 if token[2] == "(" else -1)):
            return tuple(words), token.end()
    return tuple(words), len(code)
