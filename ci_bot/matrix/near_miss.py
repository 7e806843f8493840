"""Finds the path that a misspelt pattern was meant to name."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache

MAX_WRONG_LETTERS = 2

_ANY_FOLDERS = "**/"
_TOKEN = re.compile(r"\*\*/|\*+|\[[^]]+\]|.", re.DOTALL)
_STAR_AND_ENDING = re.compile(r"\*(\.\w+)$")
# Projects list these endings even when they have no such files yet. So `*.hpp` that matches nothing is not taken for a
# misspelling of `*.cpp`.
_USUAL_ENDING = re.compile(r"\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|py|pyi|pyx)")

#: One row of the edit distance table. Item N is the number of letters that must change for the pattern's first N tokens
#: to match the part of the path that has been read. A token is a letter, a wildcard or a `[...]` set.
_Costs = tuple[int, ...]


def near_misses(pattern: str, paths: Iterable[str]) -> dict[str, str]:
    """The paths that the pattern would match if a letter or two of it were changed, nearest first. Case is ignored.

    Each path maps to what the corrected pattern would name: the path itself, or a folder above it. For the pattern
    `tests/integartion`, the path `tests/integration/a.py` maps to `tests/integration`.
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
    """Makes a function that measures the edit distance from the pattern to a path, and to each folder above it.

    The function returns the smallest distance, with the path or folder that has it. It returns None if every distance
    is greater than `allowed`.
    """
    tokens: list[str] = _TOKEN.findall(pattern.lower())
    too_many = allowed + 1

    def cost_of_dropping(token: str, at_a_names_start: bool) -> int:
        """What it costs to leave a token of the pattern unmatched."""
        if token == _ANY_FOLDERS:
            return 0 if at_a_names_start else too_many
        return 0 if token.startswith("*") else 1

    # Only a few different rows ever occur, so with the cache each letter of a path costs one look-up.
    @cache
    def next_costs(costs: _Costs, letter: str) -> _Costs:
        """The next row of costs, after one more letter of the path."""
        # A star matches within one file or folder name. So in a pattern with a star, no edit may stand in for a slash.
        wrong = too_many if letter == "/" and "*" in pattern else 1
        row = [costs[0] + wrong]
        for token, before, here in zip(tokens, costs, costs[1:], strict=False):
            if token == _ANY_FOLDERS:
                # `**/` takes the letter as part of a folder's name. It can end only at a slash, so until then its cost
                # is kept in the previous item of the row.
                row[-1] = min(row[-1], before)
                cost_of_taking = too_many
            elif token.startswith("*"):
                cost_of_taking = here if letter != "/" or token == "**" else too_many
            else:
                cost_of_taking = before + (0 if fnmatchcase(letter, token) else wrong)
            row.append(min(cost_of_taking, here + wrong, row[-1] + cost_of_dropping(token, letter == "/")))
        return tuple(min(cost, too_many) for cost in row)

    first = [0]
    for token in tokens:
        first.append(min(first[-1] + cost_of_dropping(token, True), too_many))
    hopeless = (too_many,) * len(first)

    def nearest(path: str) -> tuple[int, str] | None:
        costs, found = tuple(first), []
        for position, letter in enumerate(f"{path}/"):
            if letter == "/" and costs[-1] <= allowed:
                found.append((costs[-1], path[:position]))
            if (costs := next_costs(costs, letter.lower())) == hopeless:
                break
        return min(found, default=None)

    return nearest
