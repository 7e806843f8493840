"""Which jobs `tiers`, `required` and `shards` give, and which matrices they make invalid."""

import pytest

from ci_bot.errors import InputError
from ci_bot.matrix.definitions import changes, required_definitions
from ci_bot.matrix.schema import load_matrix
from ci_bot.matrix.unbuilt import added_source_warnings, unbuilt_sources
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.job import BuildOptions
from ci_bot.model.required import MatrixChanges
from ci_bot.model.tree import Tree
from tests.matrix.planning import FILES, jobs_of, matrix_text

TIERS = 'tiers: {nightly: "8.0+PTX;9.0a", weekly: "8.6"}'
BUILD = "k: {sources: a.cu}"


def text(*targets, archs="8.0"):
    return matrix_text("\n".join(targets), archs, TIERS)


def changes_between(before, after):
    return changes(*(required_definitions(load_matrix(text(BUILD, each).encode())) for each in (before, after)))


@pytest.mark.parametrize(
    ("tier", "targets"), [(None, {"k", "quick"}), ("nightly", {"k", "slow"}), ("weekly", {"k", "quick"})]
)
def test_a_target_is_only_in_its_tiers(tier, targets):
    matrix = text(BUILD, "slow: {test: a, tiers: nightly, needs: k}", "quick: {test: b, tiers: [required, weekly]}")
    assert {job.target for job in jobs_of(matrix, tier=tier).values()} == targets


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["t: {test: a, tiers: nigthly}"], '4: targets.t.tiers: there is no tier "nigthly". Did you mean "nightly"?'),
        (["t: {test: a, tiers: []}"], "this names no tier"),
        (["t: {test: a, needs: b}", "b: {command: a, tiers: nightly}"], 'every pull request, and "b" is not'),
        (["t: {test: a, needs: b}", "b: {command: a, tiers: nihgtly}"], "there is no tier"),
        (["t: {test: a, needs: b, tiers: weekly}", "b: {command: a, tiers: nightly}"], '"weekly", and "b" is not'),
        (["t: {test: a, needs: b}", "b: {command: a, required: false}"], '4: targets.t.needs: "b" is advisory'),
        (["t: {command: a, shards: 2}"], "this applies to `test` only"),
        (["t: {test: a, shards: 0}"], "targets.t.shards"),
        (["t: {test: a, shards: 2, axes: {GTEST_SHARD_INDEX: [0, 1]}}"], "a second split would lose some"),
        (["t: {test: a, shards: 2, env: {CI_BOT_SHARD: 1}}"], "a second split would lose some"),
        (["t: {test: a, shards: 256}"], "257 jobs in one stage"),
        (["t: {test: a, shards: 2}", "t-sm_80-1of2: {test: a, per_arch: false}"], "is also the id of a job of t"),
    ],
)
def test_a_mistake_is_refused(targets, message):
    with pytest.raises(InputError) as refusal:
        jobs_of(text(BUILD, *targets))
    assert message in str(refusal.value)


def test_a_pull_request_must_have_a_job():
    with pytest.raises(InputError, match="leaves it out of a pull request"):
        jobs_of(text("k: {sources: a.cu, tiers: nightly}"))


@pytest.mark.parametrize(
    ("targets", "warning"),
    [
        (["k: {sources: a.cu, required: false}"], "every job of the gate is advisory"),
        (["k: {sources: a.cu, tiers: required}", "t: {test: a, required: false}"], 'the tier "nightly" is advisory'),
        ([BUILD, "t: {test: a, tiers: weekly, archs: '>=9.0'}"], "no architecture of its `tiers` is in this range"),
    ],
)
def test_a_target_that_can_do_no_good_gets_a_warning(targets, warning):
    assert warning in matrix_warnings(load_matrix(text(*targets).encode()), Tree(FILES))[0]


@pytest.mark.parametrize("key", ["required: false", "tiers: nightly"])
def test_a_new_source_that_the_gate_does_not_build_gets_a_warning(key):
    matrix, tree = load_matrix(text(BUILD, f"b: {{sources: '*/b.cu', {key}}}").encode()), Tree(FILES)
    (warning,) = added_source_warnings(unbuilt_sources(matrix, tree), matrix, tree)
    assert '"other/b.cu", which only advisory targets or those of a tier build' in warning


@pytest.mark.parametrize(
    ("before", "after", "dropped"),
    [
        ("", ", tiers: nightly", ("t-sm_80",)),
        ("", ", required: false", ("t-sm_80 (now advisory)",)),
        (", shards: 2", ", shards: 2, required: false", ("t-sm_80 (now advisory)",)),
        ("", ", tiers: [required]", ()),
        (", required: false", "", ()),
        (", required: false", ", tiers: nightly", ()),
    ],
)
def test_what_drops_a_job(before, after, dropped):
    assert changes_between(f"t: {{test: a{before}}}", f"t: {{test: a{after}}}").dropped == dropped


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 1)])
def test_another_number_of_shards_only_redefines(before, after):
    changed = changes_between(*(f"t: {{test: a, shards: {count}}}" for count in (before, after)))
    assert changed == MatrixChanges(redefined=("t-sm_80",))


def test_no_two_shards_of_any_split_have_one_fingerprint():
    jobs = [job for count in (1, 2, 3) for job in jobs_of(text(f"t: {{test: a, shards: {count}}}")).values()]
    assert [(job.id, job.shard, job.shards) for job in jobs[:3]] == [
        ("t-sm_80", 1, 1),
        ("t-sm_80-1of2", 1, 2),
        ("t-sm_80-2of2", 2, 2),
    ]
    assert len({job.fingerprint for job in jobs}) == 6


def test_a_job_that_is_only_named_like_a_shard_is_other_work():
    shard = jobs_of(text("t: {test: a, per_arch: false, shards: 2}"))["t-1of2"]
    namesake = jobs_of(text("t-1of2: {test: a, per_arch: false}"))["t-1of2"]
    assert (shard.whole_id, namesake.whole_id, shard.fingerprint == namesake.fingerprint) == ("t", "t-1of2", False)


@pytest.mark.parametrize("key", ["shards: 1", "required: false", "tiers: [required]"])
def test_these_keys_leave_the_fingerprint_alone(key):
    plain, keyed = (jobs_of(text(f"t: {{test: a{more}}}"))["t-sm_80"] for more in ("", f", {key}"))
    assert plain.fingerprint == keyed.fingerprint


def test_every_shard_needs_the_first_shard_of_a_build_that_also_tests():
    jobs = jobs_of(text("k: {sources: a.cu, test: a, shards: 2}", "t: {test: b, needs: k, shards: 3}"))
    assert all(job.recipe.sources for job in jobs.values() if job.target == "k")
    needed = [(job.needs.id, job.needs.fingerprint) for job in jobs.values() if job.target == "t"]
    assert needed == [("k-sm_80-1of2", jobs["k-sm_80-1of2"].fingerprint)] * 3


@pytest.mark.parametrize(("archs", "options"), [("8.0", BuildOptions(skip_test=True)), ("12.0", None)])
def test_a_job_that_goes_without_its_test_is_built_once(archs, options):
    targets = ["k: {sources: a.cu, test: a, shards: 2, if_no_gpu: build}", "p: {command: b, needs: k}"]
    build, user = jobs_of(text(*targets, archs=archs), options=options).values()
    assert (build.whole_id, build.shards, build.untested, user.needs.id) == (build.id, 1, True, build.id)


def test_a_tier_s_own_shards_are_told_apart():
    jobs = jobs_of(text("t: {test: a, shards: 2, archs: '<9.0'}"), tier="nightly")
    assert list(jobs) == ["t-sm_80-nightly-1of2", "t-sm_80-nightly-2of2"]
