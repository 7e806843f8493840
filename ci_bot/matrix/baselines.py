"""Gives each job with `bench` its baseline: the build of the base that it is timed against."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ci_bot.errors import InputError
from ci_bot.model.job import BASE_SUFFIX, Baseline, Job, NeededJob


def with_baselines(
    jobs: Sequence[Job],
    base: str | None,
    read_base: Callable[[], Sequence[Job]],
    is_as_on_base: Callable[[Job, Job], bool],
) -> list[Job]:
    """The jobs, followed by the builds of the base that they need. The `bench` jobs must be fingerprinted again.

    `read_base` gives the base's jobs, or raises `InputError`.
    """
    try:
        # Of two jobs with one id, the first counts. So a whole id means the first shard, as it does in `needs`.
        on_base = {name: job for job in reversed(read_base() if base else ()) for name in (job.id, job.whole_id)}
    except InputError as error:
        broken = Baseline(why_none=f"the base's jobs cannot be worked out ({error})", is_broken=True)
        return [replace(job, baseline=broken) if job.recipe.bench else job for job in jobs]
    by_id, by_fingerprint = {job.id: job for job in jobs}, {job.fingerprint: job for job in jobs}
    base_builds: dict[str, Job] = {}

    def baseline_of(job: Job) -> Baseline:
        assert job.needs
        if base is None:
            return Baseline(why_none="this build has no base")
        name, same_job = by_id[job.needs.id].whole_id, on_base.get(job.id)
        # If the change renames the build, the base's own benchmark tells which it was.
        build = on_base.get(name) or on_base.get(same_job.needs.id if same_job and same_job.needs else "")
        if build is None or build.needs or not build.recipe.builds:
            return Baseline(why_none=f"the base has no build {name}")
        if build.fingerprint in by_fingerprint:
            build = by_fingerprint[build.fingerprint]
        elif build.no_runner:
            return Baseline(why_none=f"no runner can take the base's {build.id}", is_broken=True)
        else:
            # It is advisory so that a base which does not build cancels nothing. The benchmark says what follows.
            build = replace(build, id=build.id + BASE_SUFFIX, base_commit=base, is_advisory=True, is_needed=True)
            base_builds[build.id] = build
        is_same = same_job is not None and is_as_on_base(job, same_job)
        return Baseline(NeededJob(build.id, build.fingerprint), base, has_same_benchmark=is_same)

    linked = [replace(job, baseline=baseline_of(job)) if job.recipe.bench else job for job in jobs]
    return [*linked, *base_builds.values()]


def only_reporting(job: Job) -> Job:
    """The job without its `max_slowdown`. That changes its fingerprint, so it can never pass for the real one."""
    recipe = job.recipe
    return replace(job, recipe=recipe.model_copy(update={"max_slowdown": None})) if recipe.max_slowdown else job
