"""Workflow runs, their jobs and their artifacts."""

import io
import operator
import re
import zipfile
import zlib

from tests.support.github.api import shapes
from tests.support.github.protocol import Misuse, Refusal, Reply, lookup, page, route
from tests.support.github.runs import RECONCILE_WORKFLOW, WORKFLOW, reached

FILTERED_LIMIT = 1000
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def _workflow_id(file):
    return zlib.crc32(file.encode())


def _show_run(repo, run, now):
    url, number = f"{repo.url}/actions/runs/{run.id}", run.attempt_number(now)
    moments = [moment for job in run.jobs for moment in (job.started, job.completed)]
    moments += [moment for attempt in run.attempts for moment in (attempt.started, attempt.completed)]
    return {
        **shapes.identity("WFR", run.id),
        **shapes.links(url, "jobs logs cancel rerun artifacts check_suite"),
        **dict.fromkeys(("repository", "head_repository"), shapes.repository(repo)),
        **dict.fromkeys(("actor", "triggering_actor"), shapes.user(repo, run.actor)),
        # With `run-name`, it takes the place of the workflow's name here too.
        **dict.fromkeys(("name", "display_title"), run.title),
        "url": url,
        "html_url": f"{repo.html_url}/actions/runs/{run.id}",
        "event": run.event,
        "status": run.status(now),
        "conclusion": run.conclusion(now),
        "head_sha": run.sha,
        "head_branch": run.branch,
        "head_commit": None,
        "pull_requests": [],
        "path": f".github/workflows/{run.workflow}",
        "workflow_id": _workflow_id(run.workflow),
        "workflow_url": f"{repo.url}/actions/workflows/{_workflow_id(run.workflow)}",
        "run_number": run.id % 1_000_000,
        "run_attempt": number,
        "created_at": repo.clock.stamp(run.created),
        "run_started_at": repo.clock.stamp(run.attempts[number - 1].started),
        "updated_at": repo.clock.stamp(max(moment for moment in moments if reached(moment, now))),
    }


def _created_filter(clock, text):
    """GitHub's search syntax: `>=DATE` and its like, or `DATE..DATE`."""
    if found := re.fullmatch(r"([<>]=?)(.+)", text):
        return lambda run: _COMPARISONS[found[1]](run.created, clock.parse(found[2]))
    first, last = (clock.parse(end) for end in text.split(".."))
    return lambda run: first <= run.created <= last


def _list_runs(server, request, runs):
    repo, query, now = server.repo, request.query, server.faults.moment_shown("runs")
    tests = {
        "status": lambda run: query["status"] in (run.status(now), run.conclusion(now)),
        "event": lambda run: query["event"] == run.event,
        "branch": lambda run: query["branch"] == run.branch,
        "actor": lambda run: query["actor"] == run.actor,
        "head_sha": lambda run: query["head_sha"] == run.sha,
        "created": _created_filter(repo.clock, query.get("created", ">=1970-01-01")),
    }
    asked = [test for name, test in tests.items() if name in query]
    # GitHub answers a filter from a search index, which can be behind when the plain list is not.
    now = min(now, server.faults.moment_shown("filtered runs")) if asked else now
    found = [run for run in reversed(runs) if run.created <= now and all(test(run) for test in asked)]
    found = found[:FILTERED_LIMIT] if asked else found
    return page(repo, request, found, lambda run: _show_run(repo, run, now), key="workflow_runs")


@route("GET", "/actions/runs", "actions:read")
def list_runs(server, request):
    return _list_runs(server, request, list(server.repo.runs.values()))


@route("GET", "/actions/workflows/{workflow_id}/runs", "actions:read")
def list_workflow_runs(server, request, workflow_id):
    runs = list(server.repo.runs.values())
    for file in {WORKFLOW, RECONCILE_WORKFLOW, *(run.workflow for run in runs)}:
        if workflow_id in (file, str(_workflow_id(file))):
            return _list_runs(server, request, [run for run in runs if run.workflow == file])
    raise Refusal


@route("GET", "/actions/runs/{run_id}", "actions:read")
def get_run(server, request, run_id):
    return _show_run(server.repo, lookup(server.repo.runs, run_id), server.repo.clock.now())


def _show_job(repo, run, job, now):
    status, stamp = job.status(now), repo.clock.stamp
    began, ended = reached(job.started, now), status == "completed"
    outcome = {
        "status": status,
        "conclusion": job.conclusion if ended else None,
        # GitHub fills this in for a job that still waits, or never got a runner.
        "started_at": stamp(job.started if began else min(job.created, job.completed or job.created)),
        "completed_at": stamp(job.completed) if ended else None,
    }
    unfinished = {"status": "in_progress", "conclusion": None, "completed_at": None} if job.lost else {}
    return {
        **shapes.identity("CR", job.id),
        **outcome,
        "name": job.name,
        "url": f"{repo.url}/actions/jobs/{job.id}",
        "html_url": f"{repo.html_url}/actions/runs/{run.id}/job/{job.id}",
        "check_run_url": f"{repo.url}/check-runs/{job.id}",
        "run_id": run.id,
        "run_url": f"{repo.url}/actions/runs/{run.id}",
        "run_attempt": job.attempt,
        "workflow_name": run.title,
        "head_sha": run.sha,
        "head_branch": run.branch,
        "created_at": stamp(job.created),
        "labels": list(job.labels),
        "runner_name": job.runner_name if began else None,
        "runner_group_name": "Default" if began else None,
        **dict.fromkeys(("runner_id", "runner_group_id"), 1 if began else None),
        "steps": [{"name": "Run ci-bot", "number": 1, **outcome, **unfinished}] if began else [],
    }


@route("GET", "/actions/runs/{run_id}/jobs", "actions:read")
def list_jobs(server, request, run_id):
    repo, run, now = server.repo, lookup(server.repo.runs, run_id), server.faults.moment_shown("jobs")
    every_attempt, latest = request.query.get("filter") == "all", run.attempt_number(now)
    jobs = [job for job in run.jobs if job.created <= now and (every_attempt or job.attempt == latest)]
    return page(repo, request, jobs, lambda job: _show_job(repo, run, job, now), key="jobs")


def _cancel(repo, run_id, *, force):
    run = lookup(repo.runs, run_id)
    if run.ended:
        raise Refusal(409, "Cannot cancel a workflow run that is completed.")
    run.cancel(repo.clock.now(), force=force)
    return Reply({}, 202)


@route("POST", "/actions/runs/{run_id}/cancel", "actions:write")
def cancel(server, request, run_id):
    return _cancel(server.repo, run_id, force=False)


@route("POST", "/actions/runs/{run_id}/force-cancel", "actions:write")
def force_cancel(server, request, run_id):
    return _cancel(server.repo, run_id, force=True)


def _zipped(artifact):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in artifact.files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _list_artifacts(repo, request, runs):
    def show(pair):
        run, artifact = pair
        url = f"{repo.url}/actions/artifacts/{artifact.id}"
        return {
            **shapes.identity("ART", artifact.id),
            **dict.fromkeys(("created_at", "updated_at"), repo.clock.stamp(artifact.created)),
            "name": artifact.name,
            "size_in_bytes": len(_zipped(artifact)),
            "url": url,
            "archive_download_url": f"{url}/zip",
            "expired": artifact.expires <= repo.clock.now(),
            "expires_at": repo.clock.stamp(artifact.expires),
            "workflow_run": {"id": run.id, "head_sha": run.sha, "head_branch": run.branch},
        }

    found = [(run, each) for run in runs for each in run.artifacts if request.query.get("name", each.name) == each.name]
    found.sort(key=lambda pair: pair[1].id, reverse=request.query.get("direction") != "asc")
    return page(repo, request, found, show, key="artifacts")


@route("GET", "/actions/runs/{run_id}/artifacts", "actions:read")
def list_run_artifacts(server, request, run_id):
    return _list_artifacts(server.repo, request, [lookup(server.repo.runs, run_id)])


@route("GET", "/actions/artifacts", "actions:read")
def list_artifacts(server, request):
    return _list_artifacts(server.repo, request, server.repo.runs.values())


def _artifact(repo, artifact_id):
    return lookup({artifact.id: artifact for run in repo.runs.values() for artifact in run.artifacts}, artifact_id)


@route("GET", "/actions/artifacts/{artifact_id}/{archive_format}", "actions:read")
def redirect_to_artifact(server, request, artifact_id, archive_format):
    repo = server.repo
    if archive_format != "zip":
        raise Misuse("the only format is zip")
    if _artifact(repo, artifact_id).expires <= repo.clock.now():
        raise Refusal(410, "Artifact has expired")
    return Reply(b"", 302, {"Location": f"{repo.storage_url}/storage/artifacts/{artifact_id}?signature=test"})


def _log(repo, job_id):
    job = lookup({job.id: job for run in repo.runs.values() for job in run.jobs}, job_id)
    if job.log is None:
        raise Refusal
    stamp = repo.clock.stamp(job.started).replace("Z", ".0000000Z")
    # GitHub's logs start with a byte order mark.
    return "".join(f"{stamp} {line}\n" for line in job.log.removesuffix("\n").split("\n")).encode("utf-8-sig")


@route("GET", "/actions/jobs/{job_id}/logs", "actions:read")
def redirect_to_log(server, request, job_id):
    _log(server.repo, job_id)
    return Reply(b"", 302, {"Location": f"{server.repo.storage_url}/storage/logs/{job_id}?signature=test"})


def download(repo, request):
    if "Authorization" in request.headers:
        raise Misuse("the token was sent to another origin", 403)
    kind, number = request.path.split("/")[2:]
    return Reply(_log(repo, number) if kind == "logs" else _zipped(_artifact(repo, number)))
