"""`sources`, `outputs` and `archives`: what is checked, and what a job leaves in its folder."""

import json

import pytest

from ci_bot.binaries.archive import pack_archive
from tests.binaries.samples import object_file
from tests.support.project import kernel
from tests.worker.rig import said, warned

KERNELS = "t: {sources: '*.cu', compiler: nvrtc%s}"


def manifest(rig, job_id="t-sm_90"):
    return json.loads((rig.out / job_id / "manifest.json").read_text())


@pytest.fixture
def stocked(rig, built):
    """A project whose "build" can copy real code out of `stock/`."""
    rig.project.write({f"stock/{name}": content for name, content in built.items()})
    return rig


def build(rig, command, outputs="dist/*", keys="", **options):
    (result,) = rig.run(f"t: {{command: 'mkdir -p dist; {command}', outputs: {outputs}{keys}}}", **options)
    return result


def test_sources_become_archives_with_a_manifest(rig):
    rig.project.write({"a.cu": kernel()})
    jobs = rig.plan(KERNELS % "", archs="8.0;9.0+PTX")
    results = rig.start(jobs)
    assert [(result.state, result.compiled + result.cached) for result in results] == [("passed", 1)] * 2
    assert rig.files() == ["a_compute_90.ptx", "a_sm_90.cubin.tar.zst", "manifest.json"]
    assert (manifest(rig)["job_id"], manifest(rig)["fingerprint"]) == ("t-sm_90", jobs[1].fingerprint)
    assert rig.project.run("verify", rig.out, "--archs", "8.0;9.0+PTX", "--exact").status == 0


def test_setup_comes_before_the_compile_and_the_test_sees_the_archives(rig):
    rig.project.write({"a.cu": '#include "made.h"\n' + kernel()})
    rig.run(KERNELS % ", setup: touch made.h, test: 'ls made.h; ls $CI_BOT_OUT', gpus: 0")
    assert rig.log()[-3:] == ["made.h", "a_sm_90.cubin.tar.zst", "manifest.json"]


def test_one_jobs_setup_is_not_seen_by_anothers_compile(rig):
    rig.project.write({"a.cu": '#include "made.h"\n' + kernel()})
    results = rig.run(KERNELS % ", setup: touch made.h" + "\nu: {sources: '*.cu', compiler: nvrtc}")
    assert [result.state for result in results] == ["passed", "failed"]


def test_a_broken_source_leaves_nothing_of_its_earlier_build(rig):
    rig.project.write({"good.cu": kernel(), "bad.cu": kernel()})
    rig.run(KERNELS % "", in_place=True)
    rig.project.write({"bad.cu": kernel(body="nonsense;")})
    (result,) = rig.run(KERNELS % ", test: echo tested, gpus: 0", in_place=True)
    assert (result.state, result.problems[0].path) == ("failed", "bad.cu")
    assert rig.files() == ["good_sm_90.cubin.tar.zst", "manifest.json"]
    assert [entry["path"] for entry in manifest(rig)["files"]] == ["good_sm_90.cubin.tar.zst"]
    assert "tested" not in rig.log()


def test_a_budget_fails_a_compile_and_fail_fast_then_spares_the_commands(rig):
    rig.project.write({"a.cu": kernel()})
    first, second = rig.run(KERNELS % ", budgets: {registers: 1}" + "\nu: {command: 'true'}", fail_fast=True)
    assert 'kernel "scale" on sm_90' in said(first)
    assert second.state == "cancelled"


def test_a_missing_toolkit_is_the_runners_fault(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "nowhere"))
    rig.project.write({"a.cu": kernel()})
    (result,) = rig.run("t: {sources: a.cu}")
    assert (result.state, result.fault) == ("failed", "runner")
    assert "CUDA_HOME" in said(result)


def test_an_architecture_that_the_toolkit_lacks_is_the_changes_failure(rig):
    rig.project.write({"a.cu": kernel()})
    (result,) = rig.run(KERNELS % "", archs="3.5")
    assert (result.state, result.fault) == ("failed", None)
    assert "11.8" in said(result)


def test_outputs_are_checked_and_lie_flat(stocked):
    result = build(stocked, "mkdir dist/lib; cp stock/90 dist/lib/k.cubin; touch dist/notes $CI_BOT_OUT/own", "dist")
    assert (result.state, result.warnings) == ("passed", ())
    assert [(image.path, image.arch_name) for image in result.images] == [("dist/lib/k.cubin", "sm_90")]
    assert [entry["path"] for entry in manifest(stocked)["files"]] == ["k.cubin", "notes", "own"]


@pytest.mark.parametrize(
    ("command", "outputs", "keys", "words"),
    [
        ("cp stock/80 dist/k.cubin", "dist/*", "", 'asked for "9.0", found sm_80. The build ignored TORCH_CUDA_ARCH'),
        ("cp stock/ptx dist/k.ptx", "dist/*", "", "PTX alone"),
        ("cp stock/90 dist/a.cubin; cp stock/80 dist/b.cubin", "dist/*", ", exact: true", "also found sm_80"),
        ("cp stock/90 dist/k.cubin", "dist/*", ", budgets: {registers: 1}", "over the limit of 1"),
        ("echo text > dist/k.txt", "dist/*", "", "no GPU code"),
        ("head -c 500 stock/90 > dist/k.cubin", "dist/*", "", "dist/k.cubin: "),
        ("cp stock/90 dist/k.cubin", "[dist/*, '*.whl']", "", '"*.whl" matches no file'),
        ("cp stock/90 k.cubin; cp k.cubin dist", "'**/*.cubin'", "", "k.cubin: `outputs` lie flat in the job's folder"),
        ("cp stock/90 dist/k.cubin; echo {} > dist/manifest.json", "dist/*", "", "manifest.json"),
        ("ln -s /bin/sh dist/k.cubin", "dist/*", "", "links out of the checkout"),
        ("cp stock/90 dist/k.cubin; ln -s gone dist/lib.so", "dist", "", "dist/lib.so: this output is a link to no"),
        ("cp stock/90 k.cubin; cp k.cubin dist", "'**/*.cubin'", "", "Set `outputs_root` to keep their folders"),
        ("cp stock/90 k.cubin; cp k.cubin dist", "'**/*.cubin'", ", outputs_root: dist", "k.cubin: this output lies o"),
        ("mkdir dist/artifacts; cp stock/90 dist/artifacts", "dist", ", outputs_root: dist", "the bot's own artifacts"),
        ("cp stock/90 dist; echo {} > dist/manifest.json", "dist", ", outputs_root: dist", "the bot's own manifest"),
        ("true", "stock/90", "", "only files from before the command"),
    ],
)
def test_outputs_that_fail_the_job(stocked, command, outputs, keys, words):
    result = build(stocked, command, outputs, keys)
    assert (result.state, result.fault) == ("failed", None)
    assert words in said(result)
    assert "job_id" not in manifest(stocked)


@pytest.mark.parametrize("test", ["rm $CI_BOT_OUT/k.cubin", "cp stock/80 $CI_BOT_OUT/k.cubin"])
def test_an_output_that_the_test_spoils_leaves_the_manifest(stocked, test):
    result = build(stocked, "cp stock/90 dist/k.cubin; touch dist/notes", keys=f", gpus: 0, test: '{test}'")
    assert "k.cubin: the test changed or removed it" in warned(result)
    assert [entry["path"] for entry in manifest(stocked)["files"]] == ["notes"]


def test_a_build_for_more_than_the_list_is_a_warning(stocked):
    result = build(stocked, "cp stock/90 dist/a.cubin; cp stock/80 dist/b.cubin")
    assert result.state == "passed"
    assert "ignored TORCH_CUDA_ARCH_LIST" in warned(result)


@pytest.mark.parametrize(("root", "below"), [("dist", ""), ("./dist/", ""), (".", "dist/")])
def test_outputs_keep_their_paths_below_their_root(stocked, root, below):
    command = "mkdir dist/a dist/b; cp stock/90 dist/a/k.cubin; cp stock/90 dist/b/k.cubin"
    result = build(stocked, command, "dist", f", outputs_root: {root}")
    assert (result.state, result.warnings) == ("passed", ())
    assert [entry["path"] for entry in manifest(stocked)["files"]] == [f"{below}a/k.cubin", f"{below}b/k.cubin"]
    assert stocked.project.run("verify", stocked.out, "--archs", "9.0", "--exact").status == 0


def test_sources_of_one_name_keep_their_own_code_through_the_cache_and_embed(rig):
    rig.project.write({"gemm/kernel.cu": kernel("gemm"), "attn/kernel.cu": kernel("attn"), "gemm/other.cu": kernel()})
    for cached in (0, 3):
        (result,) = rig.run("t: {sources: '*/*.cu', compiler: nvrtc, variants: {ONE_NAME: 1}}")
        assert result.cached == cached
        assert {image.path: image.kernels[0].name for image in result.images} == {
            "attn_kernel_ONE_NAME_1_sm_90.cubin.tar.zst": "attn",
            "gemm_kernel_ONE_NAME_1_sm_90.cubin.tar.zst": "gemm",
            "other_ONE_NAME_1_sm_90.cubin.tar.zst": "scale",
        }
    done = rig.project.run("embed", rig.out, "--archs", "9.0", "--namespace", "k", "--out", "generated", "--json")
    assert len(done.json["symbols"]) == 3


def test_a_source_that_lacks_the_jobs_architecture_is_a_warning(rig):
    rig.project.write({"a.o": object_file("scale", "sm_90"), "b.o": object_file("repack", "sm_80")})
    result = build(rig, "g++ -shared a.o b.o -o dist/ops.so")
    assert "dist/ops.so: repack.cu has no machine code that runs on 9.0, only sm_80." in warned(result)


def test_a_library_with_two_names_is_read_once_and_handed_on_under_both(stocked):
    result = build(stocked, "cp stock/90 dist/k.1.cubin; ln -s k.1.cubin dist/k.cubin")
    assert (len(result.images), stocked.files()) == (1, ["k.1.cubin", "k.cubin", "manifest.json"])


def test_an_earlier_builds_file_does_not_count_and_is_not_harmed(stocked, built):
    old = stocked.project.write({"dist/old.cubin": built["90"]}).root / "dist/old.cubin"
    before = old.stat().st_mtime_ns
    assert "found sm_80" in said(build(stocked, "cp stock/80 dist/new.cubin", in_place=True))
    assert (old.read_bytes(), old.stat().st_mtime_ns) == (built["90"], before)


def test_an_incremental_build_passes_again(stocked):
    stocked.project.write({"Makefile": "dist/k.cubin: stock/90\n\tcp $< $@\n"})
    assert [build(stocked, "make", in_place=True).state for _ in range(2)] == ["passed", "passed"]


def test_the_bots_own_folder_is_no_output(stocked):
    stocked.out = stocked.project.root / "out"
    states = [build(stocked, "cp stock/90 k.cubin", "'**/*.cubin'", in_place=True).state for _ in range(2)]
    assert states == ["passed", "passed"]


@pytest.fixture
def prebuilt(rig, built):
    names = {sm: f"k_sm{sm}.cubin" for sm in ("80", "90")}
    rig.project.write({f"cubin/{name}.tar.zst": pack_archive(name, built[sm]) for sm, name in names.items()})
    return rig


def test_each_job_takes_its_own_of_the_committed_archives(prebuilt):
    ampere, hopper, blackwell = prebuilt.run("t: {archives: cubin/*}", archs="8.6;9.0;10.0")
    assert [(result.state, result.warnings) for result in (ampere, hopper)] == [("passed", ())] * 2
    assert prebuilt.files("t-sm_86") == ["k_sm80.cubin.tar.zst", "manifest.json"]
    assert "no machine code runs on 10.0" in said(blackwell)


def test_committed_archives_under_exact(prebuilt):
    (result,) = prebuilt.run("t: {archives: cubin/*, exact: true}")
    assert "also found sm_80" in said(result)
    assert "per_arch: false" in said(result)
    (whole,) = prebuilt.run("t: {archives: cubin/*, exact: true, per_arch: false}", archs="8.0;9.0+PTX")
    assert whole.state == "passed"


def test_committed_archives_are_not_asked_for_ptx(prebuilt):
    (result,) = prebuilt.run("t: {archives: cubin/*}", archs="9.0+PTX")
    assert (result.state, result.warnings) == ("passed", ())


def test_committed_ptx_is_held_to_the_list(prebuilt, built):
    prebuilt.project.write({"cubin/k.ptx": built["ptx"]})
    ampere, hopper = prebuilt.run("t: {archives: cubin/*}", archs="8.0+PTX;9.0+PTX")
    assert (ampere.state, hopper.state) == ("passed", "failed")


def test_committed_archives_are_held_to_a_list_beside_them(prebuilt):
    prebuilt.project.write({"cubin/checksums.txt": f"{'0' * 64}  k_sm90.cubin.tar.zst\n"})
    (result,) = prebuilt.run("t: {archives: cubin/*.tar.zst}")
    assert "k_sm90.cubin.tar.zst: does not have the checksum" in said(result)


def test_an_lfs_pointer_among_the_archives_fails_the_job(prebuilt):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    prebuilt.project.write({"cubin/other_sm80.cubin.tar.zst": pointer})
    (result,) = prebuilt.run("t: {archives: cubin/*}")
    assert "git lfs pull" in said(result)


def test_an_archives_pattern_that_matches_nothing_on_the_runner(prebuilt):
    (result,) = prebuilt.run("t: {archives: [cubin/*, third/*.zst]}")
    assert said(result) == '`archives`: "third/*.zst" matches no file. Check its spelling.'


def test_leftovers_of_a_killed_run_are_removed(rig):
    (rig.out / ".unfinished~/t-sm_90/out").mkdir(parents=True)
    (rig.out / ".unfinished~/t-sm_90/out/half").touch()
    rig.test("true")
    assert [path.name for path in rig.out.rglob("*")] == ["t-sm_90", "manifest.json"]
