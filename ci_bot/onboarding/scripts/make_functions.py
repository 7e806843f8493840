"""Expands make's `$(…)` as make would on a hosted runner, but runs no program.

What only a program could tell becomes `UNKNOWN`. The repository and the toolkit have made-up absolute paths, so the
result does not depend on this machine.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ci_bot import globs
from ci_bot.onboarding.files import ProjectFiles

UNKNOWN = "\ufffd"
REPOSITORY = "/repository"
TOOLKIT = "/toolkit"

_MAX_DEPTH = 40
_MAX_LENGTH = 1 << 20
#: Variables that each use the next one twice take exponential time. Beyond this many reads, a value is unknown.
_MAX_READS = 50_000
_ANSWERS = {
    r"(which|command -v|type -p) \S*nvcc": f"{TOOLKIT}/bin/nvcc",
    r"uname( -s)?": "Linux",
    r"uname -[mp]": "x86_64",
}
_FIND = re.compile(r"""find ([^-|]+?)(?: -type f)? -i?name ["']?([^\s"']+)["']?(?: -type f)?""")
_ON_WORDS: dict[str, Callable[[list[str]], list[str]]] = {
    "strip": lambda words: words,
    "sort": lambda words: sorted(set(words)),
    "firstword": lambda words: words[:1],
    "lastword": lambda words: words[-1:],
    "words": lambda words: [str(len(words))],
    "dir": lambda words: [word[: word.rfind("/") + 1] or "./" for word in words],
    "notdir": lambda words: [posixpath.basename(word) for word in words],
    "basename": lambda words: [posixpath.splitext(word)[0] for word in words],
    "suffix": lambda words: [posixpath.splitext(word)[1] for word in words],
}
_ON_TWO: dict[str, Callable[[str, list[str]], list[str]]] = {
    "addprefix": lambda prefix, words: [prefix.strip() + word for word in words],
    "addsuffix": lambda suffix, words: [word + suffix.strip() for word in words],
    "filter": lambda patterns, words: [word for word in words if _matches_any(patterns, word)],
    "filter-out": lambda patterns, words: [word for word in words if not _matches_any(patterns, word)],
    "findstring": lambda part, words: [part] if part in " ".join(words) else [],
    "word": lambda number, words: words[int(number) - 1 :][:1] if number.strip().isdecimal() else [UNKNOWN],
}


@dataclass(frozen=True)
class MakeVariable:
    """A variable's text, and the makefile that last set it. The path is empty for one that no makefile set."""

    text: str
    path: str = ""


class MakeExpander:
    """The variables of one run of make in `folder`, and the expansion of text with them."""

    def __init__(self, files: ProjectFiles, folder: str) -> None:
        self._files = files
        self.folder = folder
        self.variables: dict[str, MakeVariable] = {}
        #: The names of all variables that were read, whether or not they are set.
        self.used: set[str] = set()
        #: The commands of the `$(shell …)` calls whose answer is unknown.
        self.shell_calls: list[str] = []
        #: The text of each `$(error …)` that was reached.
        self.errors: list[str] = []
        #: The text of each `$(eval …)` that was reached, until the reader of the makefile takes it.
        self.evaluated: list[str] = []
        self._expanding: list[str] = []
        self._reads = 0

    def expand(self, text: str, local: Mapping[str, str] | None = None) -> str:
        """Expands the text. `local` has the variables of a recipe or of a loop, such as `@`."""
        parts, position = [], 0
        while (start := text.find("$", position)) >= 0:
            parts.append(text[position:start])
            first = text[start + 1 : start + 2]
            position = _closing(text, start + 1) + 1 if first in ("(", "{") else start + 2
            inside = text[start + 2 : position - 1] if first in ("(", "{") else first
            parts.append("$" if first == "$" else self._reference(inside, local or {}))
        result = "".join([*parts, text[position:]])
        return result if len(result) < _MAX_LENGTH else UNKNOWN

    def value(self, name: str, local: Mapping[str, str] | None = None) -> str:
        if local and name in local:
            return local[name]
        self.used.add(name)
        self._reads = self._reads + 1 if self._expanding else 0
        if name in self._expanding or len(self._expanding) > _MAX_DEPTH or self._reads > _MAX_READS:
            return UNKNOWN
        self._expanding.append(name)
        try:
            return self.expand(self.variables.get(name, MakeVariable("")).text, local)
        finally:
            self._expanding.pop()

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(REPOSITORY, self.folder, path))

    def in_repository(self, path: str) -> str:
        """Returns the path from the repository's root. It starts with `..` if it is outside."""
        return posixpath.relpath(self.absolute(path), REPOSITORY)

    def _reference(self, inside: str, local: Mapping[str, str]) -> str:
        if call := re.match(r"([a-z-]+)\s+", inside):
            return self._call(call[1], inside[call.end() :], local)
        name, colon, change = self.expand(inside, local).partition(":")
        if colon and "=" in change:
            old, new = change.split("=", 1)
            old, new = (old, new) if "%" in old else (f"%{old}", f"%{new}")
            return _patsubst(old, new, self.value(name, local))
        return self.value(name, local)

    def _call(self, name: str, rest: str, local: Mapping[str, str]) -> str:
        raw = [*split_at_commas(rest), "", ""]

        def argument(index: int) -> str:
            return self.expand(raw[index], local)

        match name:
            case "if":
                return argument(1 if argument(0).strip() else 2)
            case "or":
                return next(filter(str.strip, map(argument, range(len(raw)))), "")
            case "foreach":
                variable, body = argument(0).strip(), ",".join(raw[2:-2])
                return " ".join(self.expand(body, {**local, variable: word}) for word in argument(1).split())
            case "call":
                return self.value(argument(0).strip(), {**local, **{str(n): argument(n) for n in range(1, len(raw))}})
            case "subst":
                return argument(2).replace(argument(0), argument(1)) if argument(0) else argument(2)
            case "patsubst":
                return _patsubst(argument(0).strip(), argument(1).strip(), argument(2))
            case _ if name in _ON_TWO:
                words = argument(1)
                return " ".join(_ON_TWO[name](argument(0), words.split())) or UNKNOWN * (UNKNOWN in words)
        return self._call_with_one_argument(name, self.expand(rest, local))

    def _call_with_one_argument(self, name: str, text: str) -> str:
        match name:
            case "shell":
                return self._shell(" ".join(re.sub(r"2>\s*\S+", "", text).split()))
            case "wildcard":
                return " ".join(path for pattern in text.split() for path in self.wildcard(pattern))
            case "abspath" | "realpath":
                return " ".join(map(self.absolute, text.split()))
            case "origin":
                return "file" if text.strip() in self.variables else "undefined"
            case "error":
                self.errors.append(text)
                return ""
            case "eval":
                self.evaluated.append(text)
                return ""
            case "info" | "warning":
                return ""
        return " ".join(_ON_WORDS[name](text.split())) if name in _ON_WORDS else UNKNOWN

    def _shell(self, command: str) -> str:
        if command == "pwd":
            return self.absolute(".")
        if found := _FIND.fullmatch(command):
            patterns = (posixpath.join(folder, "**", found[2]) for folder in found[1].split())
            return " ".join(path for pattern in patterns for path in self.wildcard(pattern))
        for question, answer in _ANSWERS.items():
            if re.fullmatch(question, command):
                return answer
        self.shell_calls.append(command)
        return UNKNOWN

    def wildcard(self, pattern: str) -> list[str]:
        if pattern.startswith(TOOLKIT) or UNKNOWN in pattern:
            return [pattern]
        inside = self.in_repository(pattern)
        if not re.search(r"[*?\[]", pattern):
            return [pattern] if inside in self._files or globs.any_starts_with(f"{inside}/", self._files.paths) else []
        # make spells each match with the folders that the pattern starts with.
        start = re.sub(r"[^/]*[*?\[].*", "", pattern)
        base = self.in_repository(start)
        return [start + posixpath.relpath(path, base) for path in globs.select([inside], self._files.paths)]


def stem_of(pattern: str, word: str) -> str | None:
    """Returns what `%` stands for if the word matches make's pattern, and else None."""
    before, percent, after = pattern.partition("%")
    if not percent:
        return "" if pattern == word else None
    fits = word.startswith(before) and word.endswith(after) and len(word) >= len(before) + len(after)
    return word[len(before) : len(word) - len(after)] if fits else None


def split_at_commas(text: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    parts, depth = [""], 0
    for char in text:
        depth += (char in "({") - (char in ")}")
        if char == "," and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return parts


def _closing(text: str, start: int) -> int:
    opening, closing, depth = text[start], ")" if text[start] == "(" else "}", 0
    for position in range(start, len(text)):
        if not (depth := depth + (text[position] == opening) - (text[position] == closing)):
            return position
    return len(text)


def _matches_any(patterns: str, word: str) -> bool:
    return any(stem_of(pattern, word) is not None for pattern in patterns.split())


def _patsubst(old: str, new: str, text: str) -> str:
    return " ".join(
        word if (stem := stem_of(old, word)) is None else new.replace("%", stem, 1) for word in text.split()
    )
