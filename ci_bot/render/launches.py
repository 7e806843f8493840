"""Adds up what the tests of each build launched, under `record_launches`. It never changes the gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ci_bot.binaries.kernel_key import kernel_key
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.arch_limits import limits_of
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.image import GpuImage
from ci_bot.model.launches import NO_LAUNCH, NO_PROCESS, LaunchSummary
from ci_bot.model.required import RequiredJob, RequiredJobs
from ci_bot.render.kernels import has_figures
from ci_bot.render.launch_limits import OversizedLaunch, oversized_launches
from ci_bot.render.report import CommitReport, JobRow

#: The comment names at most this many kernels in one list.
MAX_KERNELS_SHOWN = 15


@dataclass(frozen=True)
class RecordedBuild:
    """One target's builds for all its architectures, and the jobs that test them."""

    name: str
    builds: Sequence[JobRow]
    #: The jobs that test it on a GPU, and those of them that record their launches.
    tests: Sequence[JobRow]
    recorded: Sequence[JobRow]
    arch_list: Sequence[Arch]


@dataclass(frozen=True)
class BuildLaunches:
    """What the comment says of one `RecordedBuild`. Names are mangled until `with_names` has replaced them."""

    name: str
    kernels: int
    launched: int
    #: Each reason why launches may be missing, with the ids of its jobs.
    gaps: Sequence[tuple[str, Sequence[str]]]
    #: The ids of the jobs that test the build too, but do not record their launches.
    unrecorded: Sequence[str]
    #: The ids of the build's jobs that may have more kernels, because they failed, did not run or left no result.
    unmeasured: Sequence[str]
    #: The kernels that no record has: those that the change adds or changes, and those that no kernel diff covers.
    changed: Sequence[str]
    uncompared: Sequence[str]
    #: How many more of the second kind there are, whose names no job result of the build has.
    nameless: int
    oversized: Sequence[OversizedLaunch]
    archs_without_limits: Sequence[str]

    @property
    def names_shown(self) -> list[str]:
        lists = (self.changed, self.uncompared, [launch.name for launch in self.oversized])
        return [name for names in lists for name in names[:MAX_KERNELS_SHOWN]]

    def with_names(self, readable: Mapping[str, str]) -> "BuildLaunches":
        return replace(
            self,
            changed=[readable.get(name, name) for name in self.changed],
            uncompared=[readable.get(name, name) for name in self.uncompared],
            oversized=[replace(each, name=readable.get(each.name, each.name)) for each in self.oversized],
        )


def recorded_builds(report: CommitReport) -> list[RecordedBuild]:
    """The builds that the comment has something to say of. A tier's tests do not add to the gate's."""
    rows = {row.job.id: row for row in report.rows}
    found: dict[tuple[str, ...], RecordedBuild] = {}
    for snapshot in report.snapshots:
        for build in _builds_of(snapshot.required, rows):
            has_ended = not any(row.state == "running" for row in build.recorded)
            if has_ended and any(row.state in ("passed", "reused", "failed") for row in build.recorded):
                found.setdefault(tuple(row.job.id for row in (*build.builds, *build.recorded)), build)
    return list(found.values())


def _builds_of(required: RequiredJobs, rows: Mapping[str, JobRow]) -> Iterator[RecordedBuild]:
    if not any(job.records_launches for job in required.jobs):
        return
    jobs = {job.id: job for job in required.jobs}

    def name_of(job: RequiredJob) -> tuple[str, ...]:
        return (job.target, *job.axis_values)

    tests: dict[tuple[str, ...], list[JobRow]] = {}
    for job in required.jobs:
        if job.tests and job.uses_gpu:
            tests.setdefault(name_of(jobs.get(job.needs, job)), []).append(rows[job.id])
    for name, own in tests.items():
        if recorded := [row for row in own if row.job.records_launches]:
            builds = [rows[job.id] for job in required.jobs if name_of(job) == name and not job.builds_base]
            shown = "-".join(name) + (f" ({required.tier})" if required.tier else "")
            # An experiment has no list but the architectures of its jobs.
            yield RecordedBuild(shown, builds, own, recorded, required.archs or _archs_of(builds))


def build_launches(report: CommitReport) -> list[BuildLaunches]:
    """It needs the report's job results and its kernel diff."""
    builds = recorded_builds(report)
    # Where no job came as far as its test, the failures say all that there is to say.
    reached = [each for each in builds if any(_summary_of(row) or row.state != "failed" for row in each.recorded)]
    return [_add_up(build, report) for build in reached]


def _add_up(build: RecordedBuild, report: CommitReport) -> BuildLaunches:
    summaries = [summary for row in build.recorded if (summary := _summary_of(row))]
    launches = [kernel for summary in summaries for kernel in summary.launched]
    # Every shard of a job builds the same kernels. A job with `needs` may build some of its own.
    figures = {
        row.job.whole_id: row.result.images
        for row in (*build.builds, *build.recorded)
        if row.result and has_figures(row.result)
    }
    images = [image for some in figures.values() for image in some]
    names = _names_by_key(images)
    built = {*names, *(key for summary in summaries for key in summary.unseen)}
    built.update(kernel.key for kernel in launches if kernel.is_built)
    unseen = built - {kernel.key for kernel in launches}

    after = [row.after for row in report.kernels.rows if row.after and row.job in figures]
    changed = {key: kernel.name for kernel in after if (key := kernel_key(kernel.name)) in unseen}
    # The kernel diff leaves out PTX.
    diffed = [some for job, some in figures.items() if job not in report.kernels.without_base]
    compared = _names_by_key([image for some in diffed for image in some if image.kind == "cubin"])
    is_as_on_base = all(row.base and row.base.fingerprint == row.job.fingerprint for row in build.builds)
    uncompared = set() if is_as_on_base else unseen - set(compared)

    archs = _untested_archs(build, summaries, images if built else None)
    images_by_arch = {arch: _images_for(arch, build, figures) for arch in archs}
    launched_names = {kernel.key: kernel.name for kernel in launches if kernel.name}
    return BuildLaunches(
        build.name,
        kernels=len(built),
        launched=len(built) - len(unseen),
        gaps=_gaps(build.recorded),
        unrecorded=[row.job.id for row in build.tests if not row.job.records_launches],
        unmeasured=[
            row.job.id
            for row in build.builds
            if not (row.job.records_launches or row.job.whole_id in figures or (row.result and row.state != "failed"))
        ],
        changed=list(changed.values()),
        uncompared=sorted(names[key] for key in uncompared if key in names),
        nameless=len(uncompared - set(names)),
        oversized=oversized_launches(launches, images_by_arch, launched_names | names),
        archs_without_limits=[arch.dotted for arch in archs if not limits_of(arch)],
    )


def _summary_of(row: JobRow) -> LaunchSummary | None:
    return row.result.launches if row.result and row.state in ("passed", "reused", "failed") else None


def _gaps(rows: Sequence[JobRow]) -> list[tuple[str, Sequence[str]]]:
    jobs_by_gap: dict[str, list[str]] = {}
    whole = [row.job for row in rows if (summary := _summary_of(row)) and not summary.gaps]
    whole_ids, targets = {job.whole_id for job in whole}, {job.target for job in whole}
    for row in rows:
        if summary := _summary_of(row):
            is_explained = {NO_PROCESS: row.job.whole_id in whole_ids, NO_LAUNCH: row.job.target in targets}
            gaps = tuple(gap for gap in summary.gaps if not is_explained.get(gap))
        elif row.state not in ("passed", "reused", "failed"):
            gaps = ("the job has not run to its end.",)
        elif row.result:
            gaps = ("the job recorded nothing.",)
        else:
            gaps = ("the job's result is missing, has expired, or could not be read.",)
        for gap in dict.fromkeys(gaps):
            jobs_by_gap.setdefault(gap, []).append(row.job.id)
    return list(jobs_by_gap.items())


def _untested_archs(
    build: RecordedBuild, summaries: Sequence[LaunchSummary], images: Sequence[GpuImage] | None
) -> list[Arch]:
    """`images` is None if the tests have no build with kernels. They then answer for the whole list."""
    archs = build.arch_list
    if images is not None and (own := _archs_of(build.builds)):
        archs = own
    elif images:
        code = {(image.arch, image.kind == "ptx") for image in images}
        archs = [arch for arch in archs if any(runs_on(each, arch, as_ptx=is_ptx) for each, is_ptx in code)]
    tested = {arch.number for arch in _archs_of([row for row in build.tests if row.state != "waived"])}
    tested.update(summary.gpu for summary in summaries)
    return [Arch(number) for number in sorted({arch.number for arch in archs} - tested)]


def _images_for(arch: Arch, build: RecordedBuild, figures: Mapping[str, Sequence[GpuImage]]) -> list[GpuImage]:
    """Where each architecture has a job, a GPU gets that job's code, even if it could run another's."""
    others = {row.job.whole_id for row in build.builds for own in _archs_of([row]) if own.number != arch.number}
    return [image for job, some in figures.items() if job not in others for image in some]


def _archs_of(rows: Sequence[JobRow]) -> list[Arch]:
    return [arch for name in dict.fromkeys(row.job.arch for row in rows) if name for arch in parse_arch_list(name)]


def _names_by_key(images: Sequence[GpuImage]) -> dict[str, str]:
    return {kernel_key(name): name for name in {kernel.name for image in images for kernel in image.kernels}}
