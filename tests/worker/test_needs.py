"""A test gets the outputs of the build that it needs, intact, or does not run."""

import shutil

import pytest

from tests.worker.rig import said

TARGETS = """
    user: {needs: maker, gpus: 0, test: 'ls "$CI_BOT_IN"; "$CI_BOT_IN/tool"; rm "$CI_BOT_IN/tool"'}
    maker: {command: 'cp stock k.cubin; echo echo ran > tool; chmod +x tool', outputs: [k.cubin, tool]%s}
"""
EXPECTED_LOG = ["k.cubin", "manifest.json", "tool", "ran"]


@pytest.fixture(autouse=True)
def _stock(rig, built):
    rig.project.write({"stock": built["90"]})


@pytest.fixture
def arrive(rig, tmp_path):
    """Builds, and moves the outputs as GitHub does. Returns a function that applies `damage` and runs the test."""

    def arrive(damage=lambda folder: None, keys=""):
        user, maker = rig.plan(TARGETS % keys)
        rig.start([maker])
        folder = shutil.copytree(rig.out / maker.id, tmp_path / "in", copy_function=shutil.copyfile)
        shutil.rmtree(rig.out)
        damage(folder)
        return rig.start([user], received={maker.id: folder})[0]

    return arrive


@pytest.mark.parametrize("in_place", [False, True])
def test_a_build_in_the_same_call_hands_over_a_copy(rig, in_place):
    results = rig.run(TARGETS % "", in_place=in_place)
    assert [(result.job_id, result.state) for result in results] == [
        ("user-sm_90", "passed"),
        ("maker-sm_90", "passed"),
    ]
    assert rig.log("user-sm_90") == EXPECTED_LOG
    assert "tool" in rig.files("maker-sm_90")


def test_outputs_from_an_artifact_get_their_executable_bit_back_and_unlisted_files_stay_out(rig, arrive):
    assert arrive(lambda folder: (folder / "extra.whl").touch()).state == "passed"
    assert rig.log("user-sm_90") == EXPECTED_LOG


def replacing(name, old, new):
    return lambda folder: (folder / name).write_text((folder / name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (shutil.rmtree, "did not arrive"),
        (replacing("tool", "ran", "RAN"), "tool: does not have the checksum"),
        (lambda folder: (folder / "k.cubin").unlink(), "k.cubin: is listed in manifest.json, and is absent"),
        (replacing("manifest.json", "{", "["), "manifest is damaged"),
        (replacing("manifest.json", '"fingerprint": "', '"fingerprint": "0'), "what arrived is from"),
        (replacing("manifest.json", "maker", "other"), 'what arrived is from "other-sm_90"'),
        (replacing("manifest.json", '"tool"', '"../in/tool"'), "lies outside"),
    ],
)
def test_outputs_that_are_not_the_builds_fail_the_job_without_its_test(rig, arrive, damage, words):
    result = arrive(damage)
    assert (result.state, result.fault, rig.log("user-sm_90")) == ("failed", "build failed", [])
    assert words in said(result)


@pytest.mark.parametrize("keys", [", budgets: {registers: 1}", ", gpus: 0, test: 'false'"])
def test_the_outputs_of_a_failed_build_are_never_taken(arrive, keys):
    result = arrive(keys=keys)
    assert result.fault == "build failed"
    assert "this job needs maker-sm_90, and it failed" in said(result)


@pytest.mark.parametrize("fail_fast", [False, True])
def test_a_build_that_failed_in_the_same_call_is_named_with_its_cause(rig, fail_fast):
    user, _ = rig.run(TARGETS % ", setup: exit 7", fail_fast=fail_fast)
    assert (user.state, user.fault, rig.log("user-sm_90")) == ("failed", "build failed", [])
    assert "exit status 7" in said(user)


def test_no_folder_at_all(rig):
    user, _ = rig.plan(TARGETS % "")
    assert rig.start([user])[0].fault == "build failed"
