"""Finds the base's results for a job. The base may have split the job into another number of shards, or into none."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ci_bot.model.record import JobRecord
from ci_bot.model.required import RequiredJob
from ci_bot.model.shards import split_id


@dataclass(frozen=True)
class BaseShards:
    """The base's results for the shards of one job. A job that is not split is its only shard."""

    records: tuple[JobRecord, ...] = ()
    #: Every shard has a result, so a test that failed in none of them did not fail on the base.
    is_complete: bool = False

    @property
    def failed(self) -> list[JobRecord]:
        return [record for record in self.records if record.state == "failed"]

    @property
    def telling_record(self) -> JobRecord | None:
        """The record that stands for them all. A pass can do so only if every shard has passed."""
        return next(iter(self.failed), self.records[0] if self.is_complete else None)


@dataclass(frozen=True)
class BaseJobs:
    """The base's results, by the ids of the base's own jobs."""

    records: Mapping[str, JobRecord]

    def shards_of(self, job: RequiredJob) -> BaseShards:
        if whole := self.records.get(job.whole_id):
            return BaseShards((whole,), is_complete=True)
        ids = self._shard_ids.get(job.whole_id, [])
        is_complete = {split_id(shard_id)[1] for shard_id in ids} == {len(ids)}
        return BaseShards(tuple(self.records[shard_id] for shard_id in ids), is_complete)

    @cached_property
    def _shard_ids(self) -> dict[str, list[str]]:
        by_whole_id: dict[str, list[str]] = {}
        for job_id in self.records:
            by_whole_id.setdefault(split_id(job_id)[0], []).append(job_id)
        return by_whole_id
