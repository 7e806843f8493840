"""What version 0.1.0 stored. These samples stay as they are: every later version must read them."""

from ci_bot.forges.local.store import LocalStore
from ci_bot.gate.history import HistoryEntry, entry_in
from ci_bot.gate.links import links_for
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.model import wire
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Kernel, Problem
from ci_bot.model.result import FailedTest, JobResult
from ci_bot.model.status import CommitStatus, PinnedVersions
from ci_bot.model.tree import Tree
from ci_bot.pipeline.start import Pipeline
from ci_bot.render.marker import CommentMarker, read_marker
from tests.matrix.planning import FILES, jobs_of, matrix_text

SHA = "a" * 40


def test_an_entry_in_a_statuss_link():
    query = (
        "run=7&verb=waive&pr=3&comment=9&by=alice&role=override&jobs=2&repeats=1&reuses=4.5&after=6"
        "&waives=%2A-sm_80%2Csort&why=no+A100&reported=1&results=2&policy=p1&base=b1&bot=0.1.0"
    )
    entry = HistoryEntry(
        7,
        "waive",
        PinnedVersions("p1", "0.1.0", "b1"),
        3,
        9,
        "alice",
        True,
        2,
        True,
        (4, 5),
        6,
        ("*-sm_80", "sort"),
        "no A100",
        1,
        2,
    )
    assert entry_in(f"https://github.invalid/o/r/actions/runs/7?{query}") == entry
    [link] = links_for("", entry.fields())
    assert entry_in(f"{link}&later=1") == entry


def test_a_fingerprint_under_the_version_that_its_entry_names():
    job = jobs_of(matrix_text("k: {sources: a.cu, flags: -O3, test: x}"))["k-sm_80"]
    assert Fingerprinter(Tree(FILES), "c1", "0.1.0").of(job) == "6a7343efe49088b240288c6ced9c9100"


def test_the_first_line_of_a_comment():
    line = '<!-- ci-bot {"by":"7.1","answers":[9],"live":true,"running":7,'
    line += f'"commits":["{SHA}"],"experiments":{{"8":"{SHA}"}}}} -->'
    assert read_marker(f"{line}\nText") == CommentMarker(
        "7.1", (9,), live=True, running=7, commits=(SHA,), experiments={8: SHA}
    )


def test_a_jobs_result():
    stored = b"""{"job_id":"k","fingerprint":"f","state":"failed","problems":[{"message":"m","path":"a.cu","line":2}],
    "fault":"runner","failed_tests":[{"name":"t","message":"m"}],"images":[{"path":"a","kind":"cubin",
    "arch":{"number":90,"suffix":"a"},"kernels":[{"name":"k","registers":8,"code_hash":"h"}]}]}"""
    image = GpuImage("a", "cubin", Arch(90, "a"), (Kernel("k", 8, code_hash="h"),))
    assert wire.from_json(JobResult, stored, "it") == JobResult(
        "k",
        "f",
        "failed",
        (Problem("m", "a.cu", 2),),
        fault="runner",
        images=(image,),
        failed_tests=(FailedTest("t", "m"),),
    )


def test_local_state(project):
    project.write(
        {
            "state.json": """{"version":1,"last_id":2,
                "statuses":{"t1":[{"context":"gpu-ci","state":"success","description":"d","url":"u","id":2}]},
                "live_comment":{"id":2,"author":"ci-bot","body":"b","is_own":true}}""",
            "runs/1/jobs.json": '{"jobs":[{"run_id":1,"id":1,"name":"k","state":"passed",'
            '"started_at":2,"completed_at":5}]}',
        }
    )
    store = LocalStore(project.root)
    assert store.state().statuses == {"t1": [CommitStatus("gpu-ci", "success", "d", "u", 2)]}
    assert (store.state().live_comment.body, store.next_id()) == ("b", 3)
    assert [(record.state, record.seconds) for record in store.run(1).records()] == [("passed", 3)]


def test_what_plan_hands_to_report():
    output = (
        "eNrlkt2OmzAQhd/F12Rlg/FPXmWFosGMg1X+ZMyqq4h373iJ0k0rRep1keDCM+c7czzcmJvHMSR2ZgrQtJ2x0kKpKi1kh6UoFUrjjOcWaiON"
        "1K5iBcMpxU92vrG4TZfQsbPg90eUBQOXwjwRkarU3MIa1ty8zENwn5eHoVe6NFwq3jlrwFmO1pey9dCh9roGqLvOKGeJ8YFxPZj8Tbzxg4r/"
        "wtgLtmzDQKMWX5Epwh+TUwG21M+RsCOEKdGLkazWBDFh7s2QrxD37FSnZO83NsGYp+mJRoIBWhxyga04+FM/r1leHOWGbKLrqdtSkL14iOG1"
        "GJ7F5lnslu2FNlebvaHxfRgwL2PPzRMe07t5Svgzr+S6bCcX/uMNU4dPdPZbxTWBXY/uxxDWlFOGhONxcRnPrjiOp3W8mDy0D9MV4xIJTiXk"
        "WlalVq0X9BGgPK+UrUA4KU3ZGhKQ8xXTHcMe6z14ecFPHpbDXyaOo6hK9IZsagQDXLfKaOC1kt7V9qVJBtKPsTffLuH9e6Rm/wURPT7+"
    )
    pipeline = wire.decode(Pipeline, output, "it")
    [status] = pipeline.statuses
    assert (status.context, status.entry.pinned.version, pipeline.started) == ("gpu-ci", "0.1.0", ("gemm-sm_80",))
    assert [job.id for job in status.required.jobs] == ["gemm-sm_80", "gemm-sm_90a"]
