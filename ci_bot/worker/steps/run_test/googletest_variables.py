"""The variables through which the bot tells googletest which tests to leave out."""

import re
from collections.abc import Iterable, Mapping, Sequence

FILTER = "GTEST_FILTER"
TOTAL_SHARDS = "GTEST_TOTAL_SHARDS"
SHARD_INDEX = "GTEST_SHARD_INDEX"
#: Every googletest program creates the file that this names, whether it is sharded or not.
STATUS_FILE = "GTEST_SHARD_STATUS_FILE"
#: Linux starts no program that has a variable of more than 128 KiB, and a filter has two such lists of names.
_MAX_FILTER_CHARACTERS = 60_000


def names_that_fit(names: Iterable[str]) -> frozenset[str]:
    """As many of the names as one filter can hold. Leaving out fewer tests is always safe."""
    kept, room = [], _MAX_FILTER_CHARACTERS
    for name in sorted(names):
        # A name in which a secret was masked has stars, and would be a pattern.
        if re.fullmatch(r"[\w./]+", name, re.ASCII) and (room := room - len(name) - 1) > 0:
            kept.append(name)
    return frozenset(kept)


def filter_variable(
    environment: Mapping[str, str], *, without: Sequence[str], only: Sequence[str] = ()
) -> dict[str, str]:
    """Adds to the filter that the target may have of its own. `only` takes the place of what that filter selects."""
    if not without and not only:
        return {}
    selected, _, unwanted = environment.get(FILTER, "").partition("-")
    return {FILTER: f"{':'.join(only) or selected or '*'}-{':'.join(filter(None, [unwanted, *without]))}"}
