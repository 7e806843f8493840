"""The test GitHub itself: every route agrees with GitHub's description, and its faults and limits are real."""

import io
import zipfile

import httpx
import pytest

from tests.support.github import description
from tests.support.github.protocol import ROUTES, Reply
from tests.support.github.scene import MATRIX, MATRIX_FILE

EVERYTHING = dict.fromkeys(("actions", "contents", "issues", "pull-requests", "statuses"), "write")
described = pytest.mark.skipif(
    not description.PATH.exists(),
    reason="conversations were not held to GitHub's description: `npm install --prefix .tools @octokit/openapi`",
)


def client(github, permissions=EVERYTHING):
    token = github.repo.add_token(github.login, permissions)
    return httpx.Client(headers={"Authorization": f"token {token}"}, verify=False, follow_redirects=True)


@pytest.fixture
def call(github):
    with client(github) as http:
        yield lambda method, path, timeout=20, **body: http.request(
            method, github.repo.url + path, json=body or None, timeout=timeout
        )


@described
def test_every_route_agrees_with_githubs_description(github, call):
    repo, pull = github.repo, github.open_pull(queued=True)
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
    github.server.check()
    unused = [route.template for route in ROUTES if not any(route.match(each) is not None for each in github.requests)]
    assert unused == ["/graphql"]


@described
def test_what_breaks_the_description_is_caught(github, call):
    call("POST", f"/statuses/{github.sha}", state="green")
    with pytest.raises(AssertionError, match="'green' is not one of"):
        github.server.check()
    call("GET", "/actions/runs?state=queued")
    with pytest.raises(AssertionError, match="unknown parameter state"):
        github.server.check()
    statuses = next(route for route in ROUTES if route.template.endswith("/statuses"))
    assert "'creator' is a required property" in str(description.check_reply(statuses, Reply([{"state": "error"}])))


@pytest.mark.parametrize("text", ["x" * 141, "\N{ROCKET}"])
def test_a_description_past_githubs_limits_fails_the_test(github, call, text):
    assert call("POST", f"/statuses/{github.sha}", state="success", description=text).status_code == 422
    with pytest.raises(AssertionError, match="description"):
        github.server.check()
    assert github.repo.statuses == []


def test_a_comment_past_githubs_limit_fails_the_test(github, call):
    github.open_pull(queued=True)
    assert call("POST", "/issues/1/comments", body="x" * 65_536).status_code == 201
    assert call("POST", "/issues/1/comments", body="x" * 65_537).status_code == 422
    with pytest.raises(AssertionError, match="too long"):
        github.server.check()


def test_a_token_does_only_what_it_may(github):
    with client(github, {"statuses": "read"}) as http:
        assert http.get(f"{github.repo.url}/commits/main/statuses").status_code == 200
        assert http.post(f"{github.repo.url}/statuses/{github.sha}", json={"state": "success"}).status_code == 403
        assert http.get(f"{github.repo.url}/actions/runs").status_code == 403
        assert http.get(github.repo.url, headers={"Authorization": "token other"}).status_code == 401


def test_lists_come_in_pages_newest_first(github, call):
    for number in range(5):
        github.repo.add_status(github.sha, "gpu-ci", "pending", str(number), None, github.login)
    path, seen = "/commits/main/statuses?per_page=2", []
    while path:
        reply = call("GET", path)
        seen.append([status["description"] for status in reply.json()])
        path = reply.links.get("next", {}).get("url", "").removeprefix(github.repo.url)
    assert seen == [["4", "3"], ["2", "1"], ["0"]]


def test_objects_are_gits_own(github, project, tmp_path):
    files = {"a.b": "1", "a/b": "2", "a0": "3", "größe.cu": "4", MATRIX_FILE: MATRIX}
    project.commit(files)
    objects = github.repo.objects
    assert objects.commit(objects.add_commit([], files, "")).tree == project.git("rev-parse", "HEAD^{tree}")
    assert github.mirror(project.root) == project.git("rev-parse", "HEAD")
    objects.check_out(github.commit({"a/b": None, "c": "5"}), tmp_path / "copy")
    assert {path.name for path in (tmp_path / "copy").iterdir()} == {".git", "a.b", "a0", "c", "größe.cu", MATRIX_FILE}


def test_only_a_recursive_tree_is_truncated(github, call):
    github.faults.tree_limit = 2
    cut, top = call("GET", "/git/trees/main?recursive=1").json(), call("GET", "/git/trees/main").json()
    assert (cut["truncated"], len(cut["tree"]), top["truncated"], len(top["tree"])) == (True, 2, False, 4)


def test_a_write_can_happen_though_its_reply_is_lost(github, call):
    path = f"/statuses/{github.sha}"
    github.faults.fail("POST", 503)
    github.faults.fail("POST", after_write=True)
    github.faults.hang_up("POST")
    github.faults.time_out("POST")
    assert [call("POST", path, state=state).status_code for state in ("error", "pending")] == [503, 502]
    with pytest.raises(httpx.RemoteProtocolError):
        call("POST", path, state="failure")
    with pytest.raises(httpx.ReadTimeout):
        call("POST", path, timeout=1, state="success")
    assert [status.state for status in github.repo.statuses] == ["pending", "failure", "success"]


def test_a_list_that_lags_shows_an_earlier_moment(github, call):
    pipeline = github.schedule(queued=True)
    github.faults.lag("runs")
    pipeline.cancel()
    seen = [call("GET", "/actions/runs").json()["workflow_runs"][0]["status"] for _ in range(2)]
    assert seen == ["queued", "completed"]


def test_an_artifact_comes_from_another_origin_until_it_expires(github, call):
    artifact = github.repo.add_artifact(github.schedule(queued=True).run, "results", {"a.json": b"{}"})
    reply = call("GET", f"/actions/artifacts/{artifact.id}/zip")
    assert str(reply.url).startswith(github.repo.storage_url)
    assert zipfile.ZipFile(io.BytesIO(reply.content)).read("a.json") == b"{}"
    github.age(days=90)
    assert call("GET", f"/actions/artifacts/{artifact.id}/zip").status_code == 410
