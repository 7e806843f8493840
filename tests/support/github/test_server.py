"""The test GitHub itself: every route agrees with GitHub's description, and its faults and limits are real."""

import io
import zipfile

import httpx
import pytest

from tests.support.github import description
from tests.support.github.fixtures import github  # noqa: F401
from tests.support.github.hub import MATRIX, MATRIX_FILE
from tests.support.github.protocol import ROUTES, Reply

EVERYTHING = dict.fromkeys(("actions", "contents", "issues", "pull-requests", "statuses"), "write")
described = pytest.mark.skipif(
    not description.PATH.exists(),
    reason="conversations were not held to GitHub's description: `npm install --prefix .tools @octokit/openapi`",
)


def client(hub, permissions=EVERYTHING):
    token = hub.repo.add_token(hub.login, permissions)
    return httpx.Client(headers={"Authorization": f"token {token}"}, verify=False, follow_redirects=True)


@pytest.fixture
def hub(github):  # noqa: F811
    return github


@pytest.fixture
def call(hub):
    with client(hub) as http:
        yield lambda method, path, timeout=20, **body: http.request(
            method, hub.repo.url + path, json=body or None, timeout=timeout
        )


@described
def test_every_route_agrees_with_githubs_description(hub, call):
    repo, pull = hub.repo, hub.open_pull(queued=True)
    pipeline = pull.comment("/bot run", queued=True)
    run, comment = pipeline.run, pipeline.comment
    now = repo.clock.now()
    job = repo.add_job(run, "gemm", started=now, completed=now, conclusion="failure", lost=True, log="Killed")
    artifact = repo.add_artifact(run, "results", {"a.json": b"{}"})
    repo.protection["main"] = repo.rules["main"] = ["gpu-ci"]
    pull.retarget("main", by_github=True)
    writes = [
        ("POST", f"/statuses/{pull.sha}", {"state": "pending", "context": "gpu-ci"}),
        ("POST", "/issues/1/comments", {"body": "Hello"}),
        ("PATCH", f"/issues/comments/{comment.id}", {"body": "Edited"}),
        ("POST", f"/issues/comments/{comment.id}/reactions", {"content": "eyes"}),
        ("POST", "/issues", {"title": "Failing", "body": "Why"}),
        ("PATCH", "/issues/2", {"state": "closed"}),
        ("POST", f"/actions/runs/{run.id}/cancel", {}),
        ("POST", f"/actions/runs/{run.id}/force-cancel", {}),
    ]
    reads = f"""
        /git/ref/heads/main /contents/{MATRIX_FILE}?ref={pull.sha} /contents/kernels /git/trees/{pull.sha}?recursive=1
        /git/blobs/{repo.objects.find(pull.sha, MATRIX_FILE).sha} /compare/main...{pull.sha} /activity?ref=change-1
        /collaborators/maintainer/permission /branches/main /rules/branches/main /commits/{pull.sha}/statuses /pulls/1
        /issues?state=all /issues/1/comments /issues/comments/{comment.id} /actions/runs?created=>=2020-01-01
        /actions/workflows/ci-bot.yml/runs?event=issue_comment /actions/runs/{run.id} /actions/runs/{run.id}/artifacts
        /actions/runs/{run.id}/jobs?filter=all /actions/artifacts /actions/artifacts/{artifact.id}/zip
        /actions/jobs/{job.id}/logs /issues/events"""
    for method, path, body in [*writes, *(("GET", path, {}) for path in ["", *reads.split()])]:
        assert call(method, path, **body).is_success, path
    hub.server.check()
    unused = [route.template for route in ROUTES if not any(route.match(each) is not None for each in hub.requests)]
    assert unused == ["/graphql"]


@described
def test_what_breaks_the_description_is_caught(hub, call):
    call("POST", f"/statuses/{hub.sha}", state="green")
    with pytest.raises(AssertionError, match="'green' is not one of"):
        hub.server.check()
    call("GET", "/actions/runs?state=queued")
    with pytest.raises(AssertionError, match="unknown parameter state"):
        hub.server.check()
    statuses = next(route for route in ROUTES if route.template.endswith("/statuses"))
    assert "'creator' is a required property" in str(description.check_reply(statuses, Reply([{"state": "error"}])))


@pytest.mark.parametrize("text", ["x" * 141, "\N{ROCKET}"])
def test_a_description_past_githubs_limits_fails_the_test(hub, call, text):
    assert call("POST", f"/statuses/{hub.sha}", state="success", description=text).status_code == 422
    with pytest.raises(AssertionError, match="description"):
        hub.server.check()
    assert hub.repo.statuses == []


def test_a_comment_past_githubs_limit_fails_the_test(hub, call):
    hub.open_pull(queued=True)
    assert call("POST", "/issues/1/comments", body="x" * 65_536).status_code == 201
    assert call("POST", "/issues/1/comments", body="x" * 65_537).status_code == 422
    with pytest.raises(AssertionError, match="too long"):
        hub.server.check()


def test_a_token_does_only_what_it_may(hub):
    with client(hub, {"statuses": "read"}) as http:
        assert http.get(f"{hub.repo.url}/commits/main/statuses").status_code == 200
        assert http.post(f"{hub.repo.url}/statuses/{hub.sha}", json={"state": "success"}).status_code == 403
        assert http.get(f"{hub.repo.url}/actions/runs").status_code == 403
        assert http.get(hub.repo.url, headers={"Authorization": "token other"}).status_code == 401


def test_lists_come_in_pages_newest_first(hub, call):
    for number in range(5):
        hub.repo.add_status(hub.sha, "gpu-ci", "pending", str(number), None, hub.login)
    path, seen = "/commits/main/statuses?per_page=2", []
    while path:
        reply = call("GET", path)
        seen.append([status["description"] for status in reply.json()])
        path = reply.links.get("next", {}).get("url", "").removeprefix(hub.repo.url)
    assert seen == [["4", "3"], ["2", "1"], ["0"]]


def test_objects_are_gits_own(hub, project, tmp_path):
    files = {"a.b": "1", "a/b": "2", "a0": "3", "größe.cu": "4", MATRIX_FILE: MATRIX}
    project.commit(files)
    objects = hub.repo.objects
    assert objects.commit(objects.add_commit([], files, "")).tree == project.git("rev-parse", "HEAD^{tree}")
    assert hub.mirror(project.root) == project.git("rev-parse", "HEAD")
    objects.check_out(hub.commit({"a/b": None, "c": "5"}), tmp_path / "copy")
    assert {path.name for path in (tmp_path / "copy").iterdir()} == {".git", "a.b", "a0", "c", "größe.cu", MATRIX_FILE}


def test_only_a_recursive_tree_is_truncated(hub, call):
    hub.faults.tree_limit = 2
    cut, top = call("GET", "/git/trees/main?recursive=1").json(), call("GET", "/git/trees/main").json()
    assert (cut["truncated"], len(cut["tree"]), top["truncated"], len(top["tree"])) == (True, 2, False, 4)


def test_a_write_can_happen_though_its_reply_is_lost(hub, call):
    path = f"/statuses/{hub.sha}"
    hub.faults.fail("POST", 503)
    hub.faults.fail("POST", after_write=True)
    hub.faults.hang_up("POST")
    hub.faults.time_out("POST")
    assert [call("POST", path, state=state).status_code for state in ("error", "pending")] == [503, 502]
    with pytest.raises(httpx.RemoteProtocolError):
        call("POST", path, state="failure")
    with pytest.raises(httpx.ReadTimeout):
        call("POST", path, timeout=1, state="success")
    assert [status.state for status in hub.repo.statuses] == ["pending", "failure", "success"]


def test_a_list_that_lags_shows_an_earlier_moment(hub, call):
    pipeline = hub.schedule(queued=True)
    hub.faults.lag("runs")
    pipeline.cancel()
    seen = [call("GET", "/actions/runs").json()["workflow_runs"][0]["status"] for _ in range(2)]
    assert seen == ["queued", "completed"]


def test_an_artifact_comes_from_another_origin_until_it_expires(hub, call):
    artifact = hub.repo.add_artifact(hub.schedule(queued=True).run, "results", {"a.json": b"{}"})
    reply = call("GET", f"/actions/artifacts/{artifact.id}/zip")
    assert str(reply.url).startswith(hub.repo.storage_url)
    assert zipfile.ZipFile(io.BytesIO(reply.content)).read("a.json") == b"{}"
    hub.age(days=90)
    assert call("GET", f"/actions/artifacts/{artifact.id}/zip").status_code == 410
