"""A self-hosted runner's work on one entry of a stage: pretended, or real. Either gives the artifacts to upload."""

import json
import tempfile
from pathlib import Path

from ci_bot.model.image import Problem
from ci_bot.model.result import JobResult
from ci_bot.model.wire import to_json
from tests.support.project import ci_bot

_MANIFEST = "manifest.json"


def fingerprint(entry):
    return entry["result_artifact"].removeprefix("ci-bot-result-")


def needed_files(repo, run, entry, kind="needs"):
    """What download-artifact would fetch of the job's `needs`, or of its `base`; nothing if it is gone."""
    holder = repo.runs.get(int(entry[f"{kind}_run"])) if entry.get(f"{kind}_run") else run
    artifact = holder and holder.artifact(entry.get(f"{kind}_artifact"))
    return artifact.files if artifact and artifact.expires > repo.clock.now() else {}


def build_failed(repo, run, entry):
    return bool(entry["needs_artifact"]) and _MANIFEST not in needed_files(repo, run, entry)


def pretend(entry, passed, result):
    """`result` holds fields of the JobResult; or it is the file's bytes; or None, for a job that left no file."""
    if isinstance(result, dict):
        usual = {"state": "passed"} if passed else {"state": "failed", "problems": (Problem("the job failed"),)}
        result = to_json(JobResult(**{"job_id": entry["id"], "fingerprint": fingerprint(entry), **usual, **result}))
    return {
        entry["outputs_artifact"]: {_MANIFEST: b"{}"} if passed else {},
        entry["result_artifact"]: {} if result is None else {f"{fingerprint(entry)}.json": result},
    }


def _files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def really_run(repo, run, entry, environment, payload):
    """`ci-bot event job` as a process, in a real checkout and with no token. Returns it, and its artifacts."""
    with tempfile.TemporaryDirectory(prefix="runner-") as folder:
        checkout, exchange, event = Path(folder, "checkout"), Path(folder, "ci-bot-job"), Path(folder, "event.json")
        repo.objects.check_out(entry["sha"], checkout)
        event.write_text(json.dumps(payload))
        for kind, place in (("needs", exchange / "in"), ("base", exchange / "base")):
            for name, content in needed_files(repo, run, entry, kind).items():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_bytes(content)
        if "job_file" in entry and (plan := run.artifact("ci-bot-plan")) and plan.expires > repo.clock.now():
            Path(folder, f"ci-bot-plan-{run.id}").mkdir()
            for name, content in plan.files.items():
                Path(folder, f"ci-bot-plan-{run.id}", name).write_bytes(content)
        own = {"CI_BOT_JOB": json.dumps(entry), "RUNNER_TEMP": folder, "GITHUB_EVENT_PATH": str(event)}
        done = ci_bot("event", "job", cwd=checkout, env={**environment, **own, "GITHUB_WORKSPACE": str(checkout)})
        return done, {
            entry["outputs_artifact"]: _files_in(exchange / "out" / entry["id"]),
            entry["result_artifact"]: _files_in(exchange / "result"),
        }
