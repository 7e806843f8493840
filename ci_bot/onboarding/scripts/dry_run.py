"""Works out the commands that make would run. `make -n` would say that too, but it runs the makefile's programs."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.make_functions import REPOSITORY, UNKNOWN, stem_of
from ci_bot.onboarding.scripts.makefile import Makefile, MakeRule, makefile_in

_MAX_NESTED_MAKES = 4
_MAX_CHAIN = 3
_MAX_PREREQUISITE_DEPTH = 100
_LOOP = re.compile(r"for (\w+) in ([^;]*);\s*do (.*?);?\s*done")
_GOES_ON_AFTER_AN_ERROR = re.compile(r"^[@+\s]*-|[;|]")
_VARIABLE = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class MakeCommand:
    """One program that a recipe starts, with its arguments and the folder that it runs in."""

    words: tuple[str, ...]
    folder: str
    #: The target whose recipe has the command, as the makefile spells it.
    target: str

    @property
    def is_nvcc(self) -> bool:
        return any(posixpath.basename(word) == "nvcc" for word in self.words[:2]) and self.words[0] != "echo"

    @property
    def cuda_sources(self) -> list[str]:
        """The files that nvcc compiles as CUDA here, from the repository's root."""
        forced = re.search(r"(^| )(-x|--x)[= ]cu\b", " ".join(self.words))
        endings = (".cu", ".cpp", ".cc", ".cxx", ".c") if forced else (".cu",)
        makes_no_code = {"-M", "-MM", "-E"}.intersection(self.words)
        named = [word for word in self.words if word.endswith(endings)] if self.is_nvcc and not makes_no_code else []
        return [self.path_of(word) for word in named]

    @property
    def product(self) -> str | None:
        """The file that this command writes, from the repository's root, if its arguments tell."""
        for flag in ("-o", "--output-file"):
            if flag in self.words[:-1]:
                return self.path_of(self.words[self.words.index(flag) + 1])
        if self.words[0] == "ar":
            return next((self.path_of(word) for word in self.words if word.endswith(".a")), None)
        if sources := self.cuda_sources:
            is_object = {"-c", "-dc", "--compile"}.intersection(self.words)
            stem = posixpath.splitext(posixpath.basename(sources[0]))[0]
            kind = next((kind for kind in ("ptx", "cubin", "fatbin") if {f"-{kind}", f"--{kind}"} & {*self.words}), "")
            return self.path_of(f"{stem}.{kind or 'o'}" if is_object or kind else "a.out")
        return None

    def path_of(self, word: str) -> str:
        return posixpath.relpath(posixpath.join(REPOSITORY, self.folder, word), REPOSITORY)


@dataclass
class DryRun:
    """What one call of make would do, including the calls of make that its recipes start."""

    makefiles: list[Makefile] = field(default_factory=list)
    commands: list[MakeCommand] = field(default_factory=list)
    #: Whether make may go on after a compile has failed, as it does in a shell's loop or after a leading `-`.
    hides_errors: bool = False
    #: The makefile, the goals and the variables of each nested make, so that the same call is followed only once.
    started: set[object] = field(default_factory=set)

    @property
    def compiles(self) -> list[MakeCommand]:
        return [command for command in self.commands if command.cuda_sources]

    @property
    def errors(self) -> list[str]:
        return [error for makefile in self.makefiles for error in makefile.expander.errors]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for makefile in self.makefiles for path in makefile.paths))


def dry_run(files: ProjectFiles, path: str, goals: Sequence[str], arguments: Mapping[str, str]) -> DryRun:
    run = DryRun()
    _OneMake(files, run, path, arguments, 0).make(goals)
    return run


class _OneMake:
    """Follows the rules of one makefile, and adds their commands to the run."""

    def __init__(self, files: ProjectFiles, run: DryRun, path: str, arguments: Mapping[str, str], depth: int) -> None:
        self._files, self._run, self._arguments, self._depth = files, run, arguments, depth
        self._makefile = Makefile(files, path, arguments)
        self._expander = self._makefile.expander
        run.makefiles.append(self._makefile)
        self._made: set[str] = set()
        self._patterns = [rule for rule in self._makefile.rules if "%" in rule.target and rule.recipe]
        self._explicit: dict[str, list[MakeRule]] = defaultdict(list)
        for rule in self._makefile.rules:
            self._explicit[_plain(rule.target)].append(rule)

    def make(self, goals: Sequence[str]) -> None:
        for goal in goals or [self._makefile.default_goal]:
            self._make(_plain(goal))

    def _make(self, target: str, depth: int = 0) -> None:
        if target in self._made or depth > _MAX_PREREQUISITE_DEPTH:
            return
        self._made.add(target)
        rules = self._explicit.get(target, [])
        with_recipe = next((rule for rule in reversed(rules) if rule.recipe), None)
        stem = (stem_of(with_recipe.pattern, target) or "") if with_recipe else ""
        if not with_recipe:
            with_recipe, stem = next(self._pattern_rules(target, 0), (None, ""))
        ordered = [*filter(None, [with_recipe]), *(rule for rule in rules if rule is not with_recipe)]
        needed, order_only = [], []
        for rule in ordered:
            normal, _, later = " ".join(rule.prerequisites).replace("%", stem).partition("|")
            needed += [self._found(word) or _plain(word) for word in normal.split()]
            order_only += later.split()
        for each in (*needed, *order_only):
            self._make(_plain(each), depth + 1)
        everything = " ".join(dict.fromkeys(needed))
        local = {"@": target, "<": "".join(needed[:1]), "*": stem, **dict.fromkeys("^+?", everything)}
        local |= {"@D": posixpath.dirname(target) or ".", "@F": posixpath.basename(target)}
        for line in with_recipe.recipe if with_recipe else ():
            for expanded in self._expander.expand(line, local).split("\n"):
                self._record(expanded, target)

    def _pattern_rules(self, target: str, chain: int) -> Iterator[tuple[MakeRule, str]]:
        """Yields each pattern rule that can make the target, with its stem."""
        for rule in self._patterns if chain < _MAX_CHAIN else ():
            if stem := stem_of(_plain(rule.target), target):
                needed = (_plain(word.replace("%", stem)) for word in rule.prerequisites if "%" in word)
                if all(
                    self._found(each) or any(self._pattern_rules(each, chain + 1)) or each in self._explicit
                    for each in needed
                ):
                    yield rule, stem

    def _found(self, name: str) -> str | None:
        """Returns the path by which make finds this file of the repository."""
        paths = (_plain(posixpath.join(folder, name)) for folder in ("", *self._makefile.search_folders))
        return next((path for path in paths if self._expander.in_repository(path) in self._files), None)

    def _record(self, line: str, target: str) -> None:
        folder, outer_folders, first = self._expander.folder, [], len(self._run.commands)
        for spelled in _simple_commands(_LOOP.sub(self._unrolled, line.lstrip("@-+ \t"))):
            words = tuple(self._with_wildcards_expanded(spelled, folder))
            if words[0] in ("(", "pushd"):
                outer_folders.append(folder)
            if words[0] in (")", "popd"):
                folder = outer_folders.pop() if outer_folders else folder
            elif words[0] in ("cd", "pushd") and words[1:]:
                folder = MakeCommand(words, folder, target).path_of(words[1])
            elif words[0] == "make" and self._depth < _MAX_NESTED_MAKES:
                self._start_make(MakeCommand(words, folder, target))
            elif words[0] != "(":
                self._run.commands.append(MakeCommand(words, folder, target))
        if _GOES_ON_AFTER_AN_ERROR.search(line) and not re.search(r"\bexit\b|\bset -e", line):
            self._run.hides_errors |= any(command.is_nvcc for command in self._run.commands[first:])

    def _unrolled(self, loop: re.Match[str]) -> str:
        variable = re.compile(rf"\$(?:{loop[1]}\b|\{{{loop[1]}(?:%(\.\w+))?\}})")

        def body_for(word: str) -> str:
            return variable.sub(lambda use: word.removesuffix(use[1] or ""), loop[3])

        return "; ".join(map(body_for, self._with_wildcards_expanded(loop[2].split(), self._expander.folder)))

    def _with_wildcards_expanded(self, words: Sequence[str], folder: str) -> Iterator[str]:
        """Only patterns for CUDA sources are expanded, because others may match files that the build makes."""
        for word in words:
            is_pattern = re.fullmatch(r"[\w./*-]*\*[\w-]*\.cu", word)
            matches = self._expander.wildcard(posixpath.join(REPOSITORY, folder, word)) if is_pattern else []
            yield from [posixpath.relpath(path, posixpath.join(REPOSITORY, folder)) for path in matches] or [word]

    def _start_make(self, command: MakeCommand) -> None:
        options, goals, arguments = {"-C": ".", "-f": ""}, [], dict(self._arguments)
        words = iter(command.words[1:])
        for word in words:
            if word[:2] in options:
                options[word[:2]] = word[2:] or next(words, "")
            elif variable := _VARIABLE.fullmatch(word):
                arguments[variable[1]] = variable[2]
            elif not word.startswith("-") and not word.isdecimal() and word != UNKNOWN:
                goals.append(word)
        folder = command.path_of(options["-C"])
        path = posixpath.normpath(f"{folder}/{options['-f']}") if options["-f"] else makefile_in(self._files, folder)
        call = (path, tuple(goals), tuple(arguments.items()))
        if path and path in self._files and call not in self._run.started:
            self._run.started.add(call)
            _OneMake(self._files, self._run, path, arguments, self._depth + 1).make(goals)


def _plain(path: str) -> str:
    return re.sub(r"^(\./+)+", "", path)


def _simple_commands(line: str) -> Iterator[tuple[str, ...]]:
    """Yields each program that a line of shell starts, without the variables that are set in front of it.

    Each bracket of a subshell is yielded as if it were a program.
    """
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = [*lexer, ";"]
    except ValueError:
        return
    words: list[str] = []
    for token in tokens:
        if token and not token.strip(";&|()"):
            if words:
                yield tuple(words)
            yield from ((bracket,) for bracket in token if bracket in "()")
            words = []
        elif words or not (_VARIABLE.fullmatch(token) or token in ("then", "else", "do")):
            words.append(token)
