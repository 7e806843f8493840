"""What a valid matrix may test less of than its author thinks. The comment shows these on every run."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise, starmap

from ci_bot import globs
from ci_bot.errors import listed, quoted, suggestion
from ci_bot.matrix.inputs import ignored_files, is_absent, named_by, reached_into
from ci_bot.matrix.schema import Matrix, Target
from ci_bot.model.tree import Tree
from ci_bot.yamlfile import Key

MAX_WARNINGS = 20

_INSTALL_OF_THE_BUILD = re.compile(r"(?<!uv )\bpip[0-9.]* install\b[^;&|\n]*CI_BOT_IN")
_FRESH_INSTALL = re.compile(
    r"--force-reinstall|--ignore-installed|--target|\s-[It]\s|\bPIP_(FORCE_REINSTALL|IGNORE_INSTALLED|TARGET)"
    r"|(-m|uv) +venv|virtualenv |(conda|mamba) create|uninstall"
)
_SCRIPTS = ("setup", "command", "test")
_GOES_ON = re.compile(r"([&|;\\]|\b(do|then|else))$")
_PROGRAM = re.compile(r"[A-Z_]+=\S* \S|\./|\S+\.sh\b|(python[\d.]*|pytest|ctest|make|cmake|bash|sh|pip|cd|export)( |$)")

#: The key of a target that a warning is about, and its text.
_Warning = tuple[Key, str]


def matrix_warnings(matrix: Matrix, tree: Tree) -> tuple[str, ...]:
    """Each begins with its file and line. A warning that several targets share through an anchor is given once."""
    ignored = set(ignored_files(matrix.ignore, tree))
    linked_folders = [link for link in _links_to_folders(tree) if link not in ignored]
    submodules = [path for path in tree.submodules if path not in ignored]
    warnings: dict[str, str] = {}
    for name, target in matrix.targets.items():
        for key, text in (
            *_absent_inputs(target, tree),
            *_unbuilt_folders(target, linked_folders, submodules),
            *_shallow_globstars(target, tree),
            *_unknown_axes(target),
            *_stale_installs(target),
            *_slips_of_yaml(matrix, name),
            *_without_jobs(matrix, name),
        ):
            warnings.setdefault(text, str(matrix.error(name, key, text)))
    shown = list(warnings.values())
    more = [f"{matrix.places.file} has {len(shown) - MAX_WARNINGS} more warnings."] * (len(shown) > MAX_WARNINGS)
    return (*shown[:MAX_WARNINGS], *more)


def _absent_inputs(target: Target, tree: Tree) -> Iterator[_Warning]:
    for position, pattern in enumerate(target.inputs):
        if pattern.startswith("!") or pattern == "**":
            continue
        named = named_by(globs.with_contents([pattern]), tree)
        if is_absent(pattern, target, tree):
            yield ("inputs", position), f"{quoted(pattern)} matches no file. Check its spelling, or remove it."
        elif not target.checkout.submodules and set(tree.submodules).issuperset(named):
            cause = f"{quoted(pattern)} names only the submodule {quoted(named[0])}, which is empty for this job."
            yield ("inputs", position), f"{cause} Add `checkout: {{submodules: true}}`."


def _shallow_globstars(target: Target, tree: Tree) -> Iterator[_Warning]:
    """In a workflow's `paths`, `**.cu` reaches into every folder. Here, as in a shell and in git, it is `*.cu`."""
    for key in ("sources", "archives", "inputs"):
        for position, pattern in enumerate(getattr(target, key)):
            deep = re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern)
            if deep != pattern and len(tree.select([deep])) > len(tree.select([pattern])):
                yield (
                    (key, position),
                    f"{quoted(pattern)} stays in one folder. For those below it, write {quoted(deep)}.",
                )


def _unknown_axes(target: Target) -> Iterator[_Warning]:
    for variable, value in target.env.items() if target.axes else ():
        for name in sorted(set(re.findall(r"\$\{(\w+)\}", value)) - target.axes.keys()):
            yield (
                ("env", variable),
                f"{quoted(name)} is no axis, so it stays as written. {suggestion(name, target.axes)}",
            )


def _unbuilt_folders(target: Target, linked_folders: list[str], submodules: list[str]) -> Iterator[_Warning]:
    for key, patterns in (("sources", target.sources), ("archives", target.archives)):
        # Whoever leaves out all that a folder holds has left out the folder.
        trimmed = [pattern.removesuffix("/**") if pattern.startswith("!") else pattern for pattern in patterns]
        patterns = (*patterns, *trimmed)
        if links := reached_into(patterns, linked_folders):
            cause = f"patterns do not follow links, so files behind {listed(map(quoted, links), 3)} are passed over."
            yield (key,), f"{cause} Name them where they really are, and add {quoted('!' + links[0])}."
        if not target.checkout.submodules and (empty := reached_into(patterns, submodules)):
            cause = f"files in the submodule {listed(map(quoted, empty), 3)} are passed over."
            yield (
                (key,),
                f"{cause} Check it out with `checkout: {{submodules: true}}`, or add {quoted('!' + empty[0])}.",
            )


def _links_to_folders(tree: Tree) -> list[str]:
    """A tree does not say where a link leads. One whose name ends as that of a file does is taken to lead to a file."""
    if not (links := set(tree.links)):
        return []
    endings = {_ending(path) for path in tree.paths if path not in links}
    return [link for link in tree.links if _ending(link) not in endings]


def _ending(path: str) -> str:
    """`.cu` for `k/a.cu`. A name such as `LICENSE` or `cutlass-3.5` is its own ending."""
    name = posixpath.basename(path)
    ending = posixpath.splitext(name)[1]
    return ending if ending[1:2].isalpha() else name


def _stale_installs(target: Target) -> Iterator[_Warning]:
    """A container starts afresh for each job. Any other Python keeps the wheel that the last job installed."""
    scripts = {key: (getattr(target, key) or "").replace("\\\n", " ") for key in _SCRIPTS}
    if target.container or _FRESH_INSTALL.search("\n".join([*scripts.values(), *target.env])):
        return
    for key, script in scripts.items():
        if _INSTALL_OF_THE_BUILD.search(script):
            cause = "pip keeps a package whose version it has already, so this can test the wheel of an earlier job."
            yield (key,), f"{cause} Install with `--force-reinstall` or `--target`, or into a new venv."


def _slips_of_yaml(matrix: Matrix, name: str) -> Iterator[_Warning]:
    """Each is valid YAML that leaves a command out without a word."""
    target = matrix.targets[name]
    for key in _SCRIPTS:
        place = ("targets", name, key)
        if place in matrix.places.lines and getattr(target, key) is None:
            yield (key,), f"there is nothing after `{key}:`, so {name} has none. Write the command, or remove the key."
        if any(starmap(_are_two_commands, pairwise(map(str.strip, matrix.places.joined.get(place, ()))))):
            yield (key,), "YAML joins these lines into one command. Write `|` after the key to keep them apart, or `>`."
        if (script := getattr(target, key)) and not re.search(r"^\s*[^#\s]", script, re.MULTILINE):
            yield (key,), "this is all comments, so it can never fail. Write the command, or remove the key."
        if key in target.env:
            yield ("env", key), f"this sets a variable called {key}. If it is the target's `{key}`, indent it less."


def _are_two_commands(above: str, below: str) -> bool:
    """A line that begins with a bare word may be the value of a flag at the end of the line above."""
    may_be_a_command = re.match(r"[A-Za-z][\w.-]* ", below) and not re.search(r"(^|\s)-\S+$", above)
    return bool(_PROGRAM.match(below) or may_be_a_command) and not _GOES_ON.search(above)


def _without_jobs(matrix: Matrix, name: str) -> Iterator[_Warning]:
    if not any(map(matrix.targets[name].archs_among, (matrix.archs, *matrix.tiers.values()))):
        yield ("archs",), f"no architecture of the list or of a tier is in this range, so {name} is never built."
