"""Finds the path that a misspelt pattern was meant to name."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache

MAX_WRONG_LETTERS = 2

_ANY_FOLDERS = "**/"
_TOKEN = re.compile(r"\*\*/|\*+|\[[^]]+\]|.", re.DOTALL)
_STAR_AND_ENDING = re.compile(r"\*(\.\w+)$")
# Projects list these whether or not they have such files yet: an absent `*.hpp` is no misspelling of `*.cpp`.
_USUAL_ENDING = re.compile(r"\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|py|pyi|pyx)")

#: For each start of the pattern, how many letters must change for it to match the text that has been read.
_Costs = tuple[int, ...]


def near_misses(pattern: str, paths: Iterable[str]) -> dict[str, str]:
    """The paths that the pattern would match after a change of few letters, nearest first. Case is free.

    Each leads to what the pattern would then name: the path itself, or a folder above it.
    """
    wanted = pattern.removesuffix("/**")
    if ending := _STAR_AND_ENDING.search(wanted):
        # Most short endings are within two letters of one another, so only one letter of an ending may be wrong.
        near_ending = _matcher(ending[1], 0 if _USUAL_ENDING.fullmatch(ending[1]) else 1)
        paths = [path for path in paths if "." in path and near_ending(path[path.rindex(".") :])]
    nearest = _matcher(wanted, MAX_WRONG_LETTERS)
    found = sorted((near, path) for path in paths if (near := nearest(path)))
    return {path: named for (_, named), path in found}


def _matcher(pattern: str, allowed: int) -> Callable[[str], tuple[int, str] | None]:
    """From a path to the edit distance and name of its nearest folder or itself; None if all are too far off."""
    tokens: list[str] = _TOKEN.findall(pattern.lower())
    too_many = allowed + 1

    def dropping(token: str, at_a_names_start: bool) -> int:
        if token == _ANY_FOLDERS:
            return 0 if at_a_names_start else too_many
        return 0 if token.startswith("*") else 1

    # Few rows of costs ever occur, so with the cache a letter of a path takes one look-up.
    @cache
    def after(costs: _Costs, letter: str) -> _Costs:
        # A star stays within one name, and so must the letters that are changed around it.
        wrong = too_many if letter == "/" and "*" in pattern else 1
        row = [costs[0] + wrong]
        for token, before, here in zip(tokens, costs, costs[1:], strict=False):
            if token == _ANY_FOLDERS:
                # The letter is part of a folder's name. The token ends only at a slash, so its cost waits a place back.
                row[-1] = min(row[-1], before)
                taking = too_many
            elif token.startswith("*"):
                taking = here if letter != "/" or token == "**" else too_many
            else:
                taking = before + (0 if fnmatchcase(letter, token) else wrong)
            row.append(min(taking, here + wrong, row[-1] + dropping(token, letter == "/")))
        return tuple(min(cost, too_many) for cost in row)

    first = [0]
    for token in tokens:
        first.append(min(first[-1] + dropping(token, True), too_many))
    hopeless = (too_many,) * len(first)

    def nearest(path: str) -> tuple[int, str] | None:
        costs, found = tuple(first), []
        for position, letter in enumerate(f"{path}/"):
            if letter == "/" and costs[-1] <= allowed:
                found.append((costs[-1], path[:position]))
            if (costs := after(costs, letter.lower())) == hopeless:
                break
        return min(found, default=None)

    return nearest
