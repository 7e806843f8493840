"""The ids of shards. Under `shards: 2`, the job `tests-sm_80` becomes `tests-sm_80-1of2` and `tests-sm_80-2of2`.

The id that the job would have without the key is its *whole id*. It stays the same when the number of shards changes.
"""

import re

_SHARD_ID = re.compile(r"(.+)-[1-9][0-9]*of([1-9][0-9]*)")


def shard_ids(whole_id: str, shards: int) -> list[str]:
    """The id of each shard, in order. A job that is not split keeps its id."""
    return [f"{whole_id}-{shard}of{shards}" for shard in range(1, shards + 1)] if shards > 1 else [whole_id]


def split_id(job_id: str) -> tuple[str, int]:
    """The whole id and the number of shards that an id spells.

    The name of a target can look like the id of a shard. So where the job itself is at hand, ask for its `whole_id`.
    """
    match = _SHARD_ID.fullmatch(job_id)
    return (match[1], int(match[2])) if match else (job_id, 1)
