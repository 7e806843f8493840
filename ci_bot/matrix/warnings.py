"""Finds settings that are valid, but may make a matrix test less than its author thinks.

The bot's comment shows these warnings on every run.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise, starmap

from ci_bot import globs
from ci_bot.errors import listed, quoted, suggestion
from ci_bot.matrix.inputs import folders_reached, ignored_files, matches_nothing, matching_paths
from ci_bot.matrix.schema import REQUIRED, Matrix, Target
from ci_bot.model.tree import Tree
from ci_bot.yamlfile import Key

MAX_WARNINGS = 20

_INSTALL_OF_THE_BUILD = re.compile(r"(?<!uv )\bpip[0-9.]* install\b[^;&|\n]*CI_BOT_IN")
_FRESH_INSTALL = re.compile(
    r"--force-reinstall|--ignore-installed|--target|\s-[It]\s|\bPIP_(FORCE_REINSTALL|IGNORE_INSTALLED|TARGET)"
    r"|(-m|uv) +venv|virtualenv |(conda|mamba) create|uninstall"
)
_SCRIPTS = ("setup", "command", "test", "bench")
_CONTINUES_ON_NEXT_LINE = re.compile(r"([&|;\\]|\b(do|then|else))$")
_START_OF_A_COMMAND = re.compile(
    r"[A-Z_]+=\S* \S|\./|\S+\.sh\b|(python[\d.]*|pytest|ctest|make|cmake|bash|sh|pip|cd|export)( |$)"
)

#: The key of a target that a warning is about, and its text.
_Warning = tuple[Key, str]


def matrix_warnings(matrix: Matrix, tree: Tree) -> tuple[str, ...]:
    """The warnings, each of which starts with its file and line.

    Targets that share keys through a YAML anchor can earn the same warning. It is given once.
    """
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
            *_yaml_mistakes(matrix, name),
            *_without_jobs(matrix, name),
            *_advisory_alone(matrix, name),
        ):
            warnings.setdefault(text, str(matrix.error(name, key, text)))
    shown = list(warnings.values())
    more = [f"{matrix.places.file} has {len(shown) - MAX_WARNINGS} more warnings."] * (len(shown) > MAX_WARNINGS)
    return (*shown[:MAX_WARNINGS], *more)


def _absent_inputs(target: Target, tree: Tree) -> Iterator[_Warning]:
    """Warns of a pattern of `inputs` that matches no file, or only a submodule that is not checked out."""
    for position, pattern in enumerate(target.inputs):
        if pattern.startswith("!") or pattern == "**":
            continue
        named = matching_paths(globs.with_contents([pattern]), tree)
        if matches_nothing(pattern, target, tree):
            yield ("inputs", position), f"{quoted(pattern)} matches no file. Check its spelling, or remove it."
        elif not target.checkout.submodules and set(tree.submodules).issuperset(named):
            cause = f"{quoted(pattern)} names only the submodule {quoted(named[0])}, which is empty for this job."
            yield ("inputs", position), f"{cause} Add `checkout: {{submodules: true}}`."


def _shallow_globstars(target: Target, tree: Tree) -> Iterator[_Warning]:
    """Warns of a pattern such as `**.cu`, where `**/*.cu` would match more files.

    In a workflow's `paths`, `**.cu` matches in every folder. Here, as in a shell and in git, it means `*.cu`.
    """
    for key in ("sources", "archives", "inputs"):
        for position, pattern in enumerate(getattr(target, key)):
            deep = re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern)
            if deep != pattern and len(tree.select([deep])) > len(tree.select([pattern])):
                yield (
                    (key, position),
                    f"{quoted(pattern)} stays in one folder. For those below it, write {quoted(deep)}.",
                )


def _unknown_axes(target: Target) -> Iterator[_Warning]:
    """Warns of a `${NAME}` in `env` that is not one of the target's axes."""
    for variable, value in target.env.items() if target.axes else ():
        for name in sorted(set(re.findall(r"\$\{(\w+)\}", value)) - target.axes.keys()):
            yield (
                ("env", variable),
                f"{quoted(name)} is no axis, so it stays as written. {suggestion(name, target.axes)}",
            )


def _unbuilt_folders(target: Target, linked_folders: list[str], submodules: list[str]) -> Iterator[_Warning]:
    """Warns of `sources` or `archives` that reach into a link to a folder, or a submodule that is not checked out."""
    for key, patterns in (("sources", target.sources), ("archives", target.archives)):
        # A pattern such as `!vendor/**` leaves out all that the folder holds, so it counts as `!vendor` too.
        trimmed = [pattern.removesuffix("/**") if pattern.startswith("!") else pattern for pattern in patterns]
        patterns = (*patterns, *trimmed)
        if links := folders_reached(patterns, linked_folders):
            cause = f"patterns do not follow links, so files behind {listed(map(quoted, links), 3)} are passed over."
            yield (key,), f"{cause} Name them where they really are, and add {quoted('!' + links[0])}."
        if not target.checkout.submodules and (empty := folders_reached(patterns, submodules)):
            cause = f"files in the submodule {listed(map(quoted, empty), 3)} are passed over."
            yield (
                (key,),
                f"{cause} Check it out with `checkout: {{submodules: true}}`, or add {quoted('!' + empty[0])}.",
            )


def _links_to_folders(tree: Tree) -> list[str]:
    """The symbolic links that probably lead to folders.

    A tree does not say where a link leads. So a link is taken to lead to a file if some real file has the same ending,
    such as `.cu`, and to a folder otherwise.
    """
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
    """Warns of a `pip install` of the needed job's outputs that may leave an earlier job's wheel in place.

    A container starts empty for each job. Any other Python still has the wheel that the last job installed.
    """
    scripts = {key: (getattr(target, key) or "").replace("\\\n", " ") for key in _SCRIPTS}
    if target.container or _FRESH_INSTALL.search("\n".join([*scripts.values(), *target.env])):
        return
    for key, script in scripts.items():
        if _INSTALL_OF_THE_BUILD.search(script):
            cause = "pip keeps a package whose version it has already, so this can test the wheel of an earlier job."
            yield (key,), f"{cause} Install with `--force-reinstall` or `--target`, or into a new venv."


def _yaml_mistakes(matrix: Matrix, name: str) -> Iterator[_Warning]:
    """Warns of mistakes that are valid YAML, but silently lose one of the target's commands."""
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
    """Whether two lines that YAML has joined look like two separate commands.

    A line that starts with an unknown word counts as a command, unless the line above ends in a flag whose value that
    word could be.
    """
    may_be_a_command = re.match(r"[A-Za-z][\w.-]* ", below) and not re.search(r"(^|\s)-\S+$", above)
    return bool(_START_OF_A_COMMAND.match(below) or may_be_a_command) and not _CONTINUES_ON_NEXT_LINE.search(above)


def _without_jobs(matrix: Matrix, name: str) -> Iterator[_Warning]:
    """Warns of a target whose `archs` leaves it no job, in the required list or in any tier."""
    target = matrix.targets[name]
    if not _tiers_with_jobs(matrix, target):
        lists = "of its `tiers`" if target.tiers else "of the list or of a tier"
        yield ("archs",), f"no architecture {lists} is in this range, so {name} is never built."


def _advisory_alone(matrix: Matrix, name: str) -> Iterator[_Warning]:
    """Warns of a status that can never pass, because all of its jobs are advisory."""
    if matrix.targets[name].required:
        return
    decided = {tier for other in matrix.targets.values() if other.required for tier in _tiers_with_jobs(matrix, other)}
    for tier in _tiers_with_jobs(matrix, matrix.targets[name]):
        if tier not in decided:
            status = "the gate" if tier == REQUIRED else f"the tier {quoted(tier)}"
            yield ("required",), f"every job of {status} is advisory, so it can never pass. Make a target required."


def _tiers_with_jobs(matrix: Matrix, target: Target) -> list[str]:
    return [tier for tier, archs in matrix.arch_lists.items() if target.is_in(tier) and target.archs_among(archs)]
