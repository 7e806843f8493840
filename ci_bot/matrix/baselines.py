"""Gives each job with `bench` its baseline: the build of the base that it is timed against."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ci_bot.errors import InputError
from ci_bot.model.job import BASE_SUFFIX, Baseline, Job, NeededJob

#: Finds the base's job with a whole id. Raises `InputError` if the base's matrix is not valid.
FindOnBase = Callable[[str], Job | None]


def with_baselines(
    jobs: Sequence[Job], base: str | None, find: FindOnBase, is_as_on_base: Callable[[Job], bool]
) -> list[Job]:
    """The jobs, followed by the builds of the base that they need. The `bench` jobs must be fingerprinted again."""
    by_id, base_builds = {job.id: job for job in jobs}, dict[str, Job]()

    def baseline_of(job: Job) -> Baseline:
        assert job.needs
        own = by_id[job.needs.id]
        if base is None:
            return Baseline(why_none="this build has no base")
        try:
            build = find(own.whole_id)
        except InputError as error:
            return Baseline(why_none=f"the base's matrix is not valid ({error})", is_broken=True)
        if build is None or build.needs or not build.recipe.builds:
            return Baseline(why_none=f"the base has no build {own.whole_id}")
        if build.fingerprint == own.fingerprint:
            return Baseline(job.needs, base, has_same_benchmark=is_as_on_base(job))
        if build.no_runner:
            return Baseline(why_none=f"no runner can take the base's {build.id}", is_broken=True)
        # It is advisory so that a base which does not build cancels nothing. The benchmark then says what follows.
        build = replace(build, id=build.id + BASE_SUFFIX, base_commit=base, is_advisory=True, is_needed=True)
        base_builds[build.id] = build
        return Baseline(NeededJob(build.id, build.fingerprint), base, has_same_benchmark=is_as_on_base(job))

    linked = [replace(job, baseline=baseline_of(job)) if job.recipe.bench else job for job in jobs]
    return [*linked, *base_builds.values()]


def only_reporting(job: Job) -> Job:
    """The job without its `max_slowdown`. That changes its fingerprint, so it can never pass for the real one."""
    recipe = job.recipe
    return replace(job, recipe=recipe.model_copy(update={"max_slowdown": None})) if recipe.max_slowdown else job
