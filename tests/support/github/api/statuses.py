"""Commit statuses."""

from tests.support.github.api import shapes
from tests.support.github.protocol import Misuse, Refusal, Reply, page, route

DESCRIPTION_LIMIT = 140
STATUSES_LIMIT = 1000


def _show(repo, status):
    return {
        **shapes.identity("SC", status.id),
        "url": f"{repo.url}/statuses/{status.sha}",
        "avatar_url": None,
        "context": status.context,
        "state": status.state,
        "description": status.description,
        "target_url": status.target_url,
        "creator": shapes.user(repo, status.creator),
        **dict.fromkeys(("created_at", "updated_at"), repo.clock.stamp(status.created)),
    }


@route("GET", "/commits/{ref}/statuses", "statuses:read")
def list_statuses(server, request, ref):
    repo = server.repo
    if (sha := repo.resolve(ref)) is None:
        raise Refusal
    return page(repo, request, repo.statuses_of(sha)[::-1], lambda status: _show(repo, status))


@route("POST", "/statuses/{sha}", "statuses:write")
def create_status(server, request, sha):
    repo, body = server.repo, request.body
    context, description = body.get("context", "default"), body.get("description")
    if repo.objects.kind(sha) != "commit":
        raise Refusal(422, f"No commit found for SHA: {sha}")
    if len(description or "") > DESCRIPTION_LIMIT:
        raise Misuse(f"description is too long (maximum is {DESCRIPTION_LIMIT} characters)")
    if any(ord(character) > 0xFFFF for character in description or ""):
        raise Misuse("description doesn't accept 4-byte Unicode")
    if len(repo.statuses_of(sha, context)) >= STATUSES_LIMIT:
        raise Refusal(422, "This SHA and context has reached the maximum number of statuses.")
    status = repo.add_status(sha, context, body["state"], description, body.get("target_url"), request.token.login)
    return Reply(_show(repo, status), 201)
