"""Reads a makefile and those that it includes into variables and rules, as make would before it builds."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.make_functions import TOOLKIT, UNKNOWN, MakeExpander, MakeVariable, split_at_commas

MAKEFILE_NAMES = ("GNUmakefile", "makefile", "Makefile")

#: What make itself and a job with a `toolkit` have set before the makefile is read.
_PRESET = {"CC": "cc", "CXX": "g++", "AR": "ar", "RM": "rm -f", "MAKE": "make"} | dict.fromkeys(
    ("CUDA_HOME", "CUDA_PATH"), TOOLKIT
)
_ASSIGNMENT = re.compile(r"(?:(override|export)\s+)*([^\s:=#]+?)\s*(::?=|\?=|\+=|!=|=)\s*(.*)", re.DOTALL)
_CONDITION = re.compile(r"(else\b\s*)?(?:(ifn?eq|ifn?def)\b\s*(.*))?")
_SUFFIX_RULE = re.compile(r"(\.(?:cu|c|cc|cpp|cxx))(\.\w+)")


@dataclass
class MakeRule:
    """One rule for one target, which may be a pattern. Its recipe is not expanded yet."""

    target: str
    prerequisites: list[str]
    recipe: list[str] = field(default_factory=list)
    #: For a static pattern rule, the pattern that gives `%` in the prerequisites its value.
    pattern: str = ""


@dataclass
class _Branch:
    is_taken: bool
    was_taken: bool
    #: Whether the condition depends on the answer of a program, so that the choice of the branch is a guess.
    is_guess: bool


class Makefile:
    """The makefile at `path`, as read by a make that has `arguments` as the variables of its command line."""

    def __init__(self, files: ProjectFiles, path: str, arguments: Mapping[str, str]) -> None:
        self.expander = MakeExpander(files, posixpath.dirname(path))
        self.rules: list[MakeRule] = []
        #: The makefiles that were read, from the repository's root.
        self.paths: list[str] = []
        #: The folders in which make also looks for prerequisites.
        self.search_folders: list[str] = []
        self._files, self._arguments = files, arguments
        preset = {**_PRESET, "CURDIR": self.expander.absolute("."), "PWD": self.expander.absolute("."), **arguments}
        self.expander.variables.update({name: MakeVariable(text) for name, text in preset.items()})
        self._simple: set[str] = set()
        self._read(posixpath.basename(path))
        self.search_folders += self.expander.value("VPATH").replace(":", " ").split()

    @property
    def default_goal(self) -> str:
        ordinary = (rule.target for rule in self.rules if "%" not in rule.target)
        first = next((target for target in ordinary if not target.startswith(".") or "/" in target), "")
        return self.expander.value(".DEFAULT_GOAL").strip() or first

    def _read(self, name: str) -> None:
        path = self.expander.in_repository(name)
        if path not in self._files or path in self.paths:
            return
        self.paths.append(path)
        self.expander.variables["MAKEFILE_LIST"] = MakeVariable(f"{self.expander.value('MAKEFILE_LIST')} {name}")
        self._read_text(self._files.text(path), path)

    def _read_text(self, text: str, path: str, *, may_evaluate: bool = True) -> None:
        branches: list[_Branch] = []
        open_rules: list[MakeRule] = []
        lines = _logical_lines(text)
        for raw in lines:
            is_active = all(branch.is_taken for branch in branches)
            line = re.split(r"(?<!\\)#", raw, maxsplit=1)[0].strip()
            errors_before = len(self.expander.errors)
            if raw.startswith("\t") and open_rules:
                for rule in open_rules if is_active else ():
                    rule.recipe.append(raw.strip())
            elif line.startswith("define "):
                body = "\n".join(takewhile(lambda each: each.strip() != "endef", lines))
                if is_active:
                    self._assign(line.split()[1], "=", body, path)
            elif line and not self._follow_condition(line, branches) and is_active:
                open_rules = self._statement(line, path)
            evaluated, self.expander.evaluated = self.expander.evaluated, []
            for each in evaluated if may_evaluate else ():
                self._read_text(each, path, may_evaluate=False)
            if any(branch.is_guess for branch in branches):
                del self.expander.errors[errors_before:]

    def _follow_condition(self, line: str, branches: list[_Branch]) -> bool:
        """Updates `branches` if the line is one of make's conditionals, and returns whether it is."""
        if line == "endif":
            del branches[-1:]
            return True
        if not (match := _CONDITION.fullmatch(line)):
            return False
        before = branches.pop() if match[1] and branches else _Branch(False, False, False)
        is_open = not before.was_taken and all(branch.is_taken for branch in branches)
        holds, is_guess = self._holds(match[2], match[3]) if match[2] and is_open else (is_open, False)
        branches.append(_Branch(holds, before.was_taken or holds, before.is_guess or is_guess))
        return True

    def _holds(self, test: str, text: str) -> tuple[bool, bool]:
        if test.endswith("def"):
            sides = [self.expander.value(self.expander.expand(text).strip()).strip(), ""]
            return bool(sides[0]) == (test == "ifdef"), UNKNOWN in sides[0]
        raw = split_at_commas(text[1:-1]) if text.startswith("(") else re.findall(r"""["'](.*?)["']""", text)
        sides = [self.expander.expand(side).strip() for side in raw]
        # Such a program mostly looks for something optional. Guessing that it finds nothing predicts no file too many.
        are_equal = len({side.replace(UNKNOWN, "") for side in sides}) == 1
        return are_equal == (test == "ifeq"), UNKNOWN in "".join(sides)

    def _statement(self, line: str, path: str) -> list[MakeRule]:
        """Carries out one line, and returns the rules that it starts."""
        word, _, rest = line.replace("\t", " ").partition(" ")
        if match := _ASSIGNMENT.fullmatch(line):
            name = self.expander.expand(match[2])
            if name not in self._arguments or word == "override":
                self._assign(name, match[3], match[4], path)
        elif word in ("include", "-include", "sinclude"):
            for name in self.expander.expand(rest).split():
                self._read(name)
        elif word == "vpath":
            self.search_folders += self.expander.expand(rest).replace(":", " ").split()[1:]
        else:
            head, semicolon, recipe = line.partition(";") if "$(shell" not in line else (line, "", "")
            rules = _rules_of(self.expander.expand(head), [recipe] if semicolon else [])
            self.rules += rules
            return rules
        return []

    def _assign(self, name: str, operator: str, text: str, path: str) -> None:
        old = self.expander.variables.get(name)
        if operator == "?=" and old:
            return
        if operator == "!=":
            operator, text = ":=", f"$(shell {text})"
        if operator.startswith(":") or (operator == "+=" and name in self._simple):
            self._simple.add(name)
            text = self.expander.expand(text).replace("$", "$$")
        self.expander.variables[name] = MakeVariable(f"{old.text} {text}" if old and operator == "+=" else text, path)


def makefile_in(files: ProjectFiles, folder: str) -> str | None:
    paths = (posixpath.normpath(posixpath.join(folder, name)) for name in MAKEFILE_NAMES)
    return next((path for path in paths if path in files), None)


def _logical_lines(text: str) -> Iterator[str]:
    return iter(re.sub(r"\\\n\s*?(?=\S|\n)", " ", text).split("\n"))


def _rules_of(head: str, recipe: list[str]) -> list[MakeRule]:
    parts = re.split(r"::?", head)
    # With `=`, the line gives a variable a value for one target, and is no rule.
    if len(parts) < 2 or "=" in head:
        return []
    pattern = parts[1].strip() if len(parts) > 2 else ""
    rules = []
    for target in parts[0].split():
        if old_style := _SUFFIX_RULE.fullmatch(target):
            rules.append(MakeRule(f"%{old_style[2]}", [f"%{old_style[1]}"], list(recipe)))
        else:
            rules.append(MakeRule(target, parts[-1].split(), list(recipe), pattern))
    return rules
