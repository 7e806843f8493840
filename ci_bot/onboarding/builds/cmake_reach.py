"""Tells which calls of a CMake project a job carries out, and so which sources it compiles.

A source that is wrongly taken for built is checked by no job, and nobody is told. So a doubt is never settled that way.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_bot.errors import listed
from ci_bot.model.image import Problem
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.cmake import CMakeCall, cmake_calls
from ci_bot.onboarding.scripts.text import BuildScripts, is_cmake
from ci_bot.onboarding.sources import sources_matching, sources_named_in

_TRUE_IN_A_JOB = re.compile(
    r"1|ON|TRUE|YES|UNIX|LINUX|CMAKE_CUDA_COMPILER|CUDA(Toolkit)?_FOUND|PROJECT_IS_TOP_LEVEL", re.IGNORECASE
)
_FALSE_IN_A_JOB = re.compile(r"0|OFF|FALSE|NO|WIN32|MSVC|APPLE|ANDROID", re.IGNORECASE)
_OWN_FOLDER = re.compile(r"^\$\{CMAKE_CURRENT_(SOURCE|LIST)_DIR\}/")
_LOOKS_UP = re.compile(r"(\.\.|(?<!CURRENT)_(SOURCE_DIR|ROOT)\})/\S*\.cu\b")
_COMPILES_NOTHING = ("message", "install", "source_group", "set_source_files_properties")
_MAX_WARNINGS = 3


@dataclass(frozen=True)
class ReachedCall:
    """A call that a job carries out, or may."""

    script: str
    call: CMakeCall
    #: The end of a sentence that says when the call has an effect. It is empty if the call surely has one.
    doubt: str


def reached_calls(scripts: BuildScripts, entry: str, options: Mapping[str, bool]) -> list[ReachedCall]:
    """`options` says whether each of the project's options is on in the job."""
    reached, waiting, seen = [], [(entry, "")], {entry}
    for script, inherited in waiting:
        for call in cmake_calls(scripts.code[script]):
            truths = {condition: _holds(condition, options) for condition in call.conditions}
            is_on_demand = "EXCLUDE_FROM_ALL" in call.arguments
            if False in truths.values() or (is_on_demand and call.name == "add_executable"):
                continue
            doubts = [inherited, *(f"`{condition}` holds" for condition, truth in truths.items() if truth is None)]
            doubt = next(filter(None, doubts), "another target needs it" if is_on_demand else "")
            reached.append(ReachedCall(script, call, doubt))
            found = [each for each in scripts_read_by(call, scripts, entry) if each not in seen]
            # A plain name means the folder beside the script, although folders further down may have that name too.
            beside = posixpath.join(posixpath.dirname(script), *call.arguments[:1], "CMakeLists.txt")
            found = [beside] if beside in found else found
            waiting += [(each, doubt) for each in found]
            seen.update(found)
    return reached


def scripts_read_by(call: CMakeCall, scripts: BuildScripts, entry: str) -> list[str]:
    """Returns the CMake files of the project at `entry` that this call may read."""
    if call.name not in ("add_subdirectory", "include") or not call.arguments:
        return []
    # What a variable stands for is not known, so only the path after it has to fit.
    tail = re.sub(r".*\}/?", "", call.arguments[0])
    name = f"{tail.removesuffix('.cmake')}.cmake" if call.name == "include" else posixpath.join(tail, "CMakeLists.txt")
    ending, top = "/" + posixpath.normpath(name).removeprefix("../"), entry.removesuffix("CMakeLists.txt")
    return [path for path in scripts.code if is_cmake(path) and path.startswith(top) and f"/{path}".endswith(ending)]


def compiled_sources(files: ProjectFiles, reached: list[ReachedCall], top: str) -> tuple[set[str], list[Problem]]:
    """Returns the sources that the calls name, and warnings about those that a job may not compile."""
    named = [(each, sources) for each in reached if (sources := _sources_of(files, each, top))]
    removed = {path for each, sources in named if _removes(each.call) and not each.doubt for path in sources}
    added = [(each, sources - removed) for each, sources in named if not _removes(each.call)]
    sure = {path for each, sources in added if not each.doubt for path in sources}
    doubtful = [(each, sorted(sources - sure)) for each, sources in added if sources - sure]
    return sure.union(*(sources for _, sources in doubtful)), list(_warnings(doubtful))


def _warnings(doubtful: list[tuple[ReachedCall, list[str]]]) -> Iterator[Problem]:
    by_doubt: dict[str, tuple[ReachedCall, list[str]]] = {}
    for each, sources in doubtful:
        by_doubt.setdefault(each.doubt, (each, []))[1].extend(sources)
    groups = list(by_doubt.values())
    for each, sources in groups[:_MAX_WARNINGS]:
        message = f"the build compiles {listed(dict.fromkeys(sources), 3)} only if {each.doubt}."
        yield Problem(f"{message} Check the first run's log, because the job passes either way.", *_place(each))
    if rest := [path for _, sources in groups[_MAX_WARNINGS:] for path in sources]:
        yield Problem(f"the build may also leave out {listed(dict.fromkeys(rest), 6)}.", *_place(groups[-1][0]))


def _place(reached: ReachedCall) -> tuple[str, int]:
    return reached.script, reached.call.line


def _removes(call: CMakeCall) -> bool:
    return call.name == "list" and call.arguments[:1] == ("REMOVE_ITEM",)


def _sources_of(files: ProjectFiles, reached: ReachedCall, top: str) -> set[str]:
    """A CMakeLists.txt names files of its own folder, unless it spells out a way up."""
    call, text = reached.call, " ".join([reached.call.name, *reached.call.arguments])
    if call.name in _COMPILES_NOTHING or not re.search(r"cu\b|\.c\*|aux_source_directory", text):
        return set()
    is_module = reached.script.endswith(".cmake")
    folder = top if is_module else posixpath.dirname(reached.script)
    if call.name == "file" and call.arguments[0] in ("GLOB", "GLOB_RECURSE") and not is_module:
        patterns = [_OWN_FOLDER.sub("", word) for word in call.arguments[2:]]
        if folder == top:
            patterns = [re.sub(r"^\$\{(CMAKE|PROJECT)_SOURCE_DIR\}/", "", pattern) for pattern in patterns]
        if not any("$" in pattern for pattern in patterns):
            below = "**" if call.arguments[0] == "GLOB_RECURSE" else ""
            parts = (posixpath.split(pattern.replace("**", "*")) for pattern in patterns)
            return sources_matching(files, folder, [posixpath.join(start, below, name) for start, name in parts])
    return sources_named_in(files, top if _LOOKS_UP.search(text) else folder, text)


def _holds(condition: str, options: Mapping[str, bool]) -> bool | None:
    """Returns None if that depends on more than options and the platform. Brackets are gone from `condition`."""
    words = condition.split()
    is_negated = words[:1] == ["NOT"]
    if len(words) == 1 + is_negated:
        truth = _value(words[-1], options)
        return None if truth is None else truth != is_negated
    operators = set(words[1::2])
    if is_negated or operators not in ({"AND"}, {"OR"}):
        return None
    truths, decisive = {_value(word, options) for word in words[::2]}, operators == {"OR"}
    return decisive if decisive in truths else None if None in truths else not decisive


def _value(word: str, options: Mapping[str, bool]) -> bool | None:
    name = word.removeprefix("${").removesuffix("}")
    if name in options:
        return options[name]
    return True if _TRUE_IN_A_JOB.fullmatch(name) else False if _FALSE_IN_A_JOB.fullmatch(name) else None
