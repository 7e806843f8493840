"""Issues, pull requests, and the comments on both."""

import re

from tests.support.github.api import shapes
from tests.support.github.protocol import Misuse, Refusal, Reply, lookup, page, require, route

BODY_LIMIT = 65_536
TITLE_LIMIT = 256


def _issue(server, request, number, level):
    """The endpoints are shared, but a pull request needs its own permission."""
    issue = lookup(server.repo.issues, str(number))
    require(request.token, f"{'pull-requests' if issue.head else 'issues'}:{level}")
    return issue


def _text(request, field="body", limit=BODY_LIMIT):
    text = request.body[field]
    if not text.strip():
        raise Misuse(f"{field} cannot be blank")
    if len(text) > limit:
        raise Misuse(f"{field} is too long (maximum is {limit} characters)")
    return text


def _comment(server, request, comment_id, level):
    comment = lookup(server.repo.comments, comment_id)
    _issue(server, request, comment.issue, level)
    return comment


@route("GET", "/pulls/{pull_number}", "pull-requests:read", "contents:read")
def get_pull(server, request, pull_number):
    issue = lookup(server.repo.issues, pull_number)
    if issue.head is None:
        raise Refusal
    return shapes.pull(server.repo, issue)


@route("GET", "/issues/events", "issues:read", "pull-requests:read")
def list_events(server, request):
    def show(event):
        return {
            **shapes.identity("IE", event.id),
            **dict.fromkeys(("commit_id", "commit_url")),
            "url": f"{repo.url}/issues/events/{event.id}",
            "actor": shapes.user(repo, event.issue.author),
            "event": event.kind,
            "created_at": repo.clock.stamp(event.moment),
            "issue": shapes.issue(repo, event.issue),
        }

    repo = server.repo
    return page(repo, request, repo.issue_events[::-1], show)


@route("GET", "/issues/{issue_number}/comments")
def list_comments(server, request, issue_number):
    repo = server.repo
    since = repo.clock.parse(request.query["since"]) if "since" in request.query else 0
    comments = repo.comments_on(_issue(server, request, issue_number, "read").number)
    return page(repo, request, [c for c in comments if c.updated >= since], lambda c: shapes.comment(repo, c))


@route("POST", "/issues/{issue_number}/comments")
def create_comment(server, request, issue_number):
    issue = _issue(server, request, issue_number, "write")
    comment = server.repo.add_comment(issue.number, request.token.login, _text(request))
    return Reply(shapes.comment(server.repo, comment), 201)


@route("GET", "/issues/comments/{comment_id}")
def get_comment(server, request, comment_id):
    return shapes.comment(server.repo, _comment(server, request, comment_id, "read"))


@route("PATCH", "/issues/comments/{comment_id}")
def update_comment(server, request, comment_id):
    comment = _comment(server, request, comment_id, "write")
    comment.body, comment.updated = _text(request), server.repo.clock.now()
    return shapes.comment(server.repo, comment)


@route("POST", "/issues/comments/{comment_id}/reactions")
def react(server, request, comment_id):
    repo, comment = server.repo, _comment(server, request, comment_id, "write")
    login, content = key = request.token.login, request.body["content"]
    status = 200 if key in comment.reacted else 201
    shown = {
        **shapes.identity("REA", comment.reacted.setdefault(key, repo.new_id())),
        "user": shapes.user(repo, login),
        "content": content,
        "created_at": repo.clock.stamp(repo.clock.now()),
    }
    return Reply(shown, status)


@route("POST", "/graphql", under="")
def minimize_comment(server, request):
    """The one GraphQL call. Its errors come with status 200."""
    if "minimizeComment" not in request.body["query"]:
        raise Misuse("the test GitHub knows no GraphQL but minimizeComment")
    node = re.search(r"IC_(\d+)", str(request.body))
    try:
        _comment(server, request, node[1] if node else "", "write").minimized = True
    except Refusal as refusal:
        kind = "FORBIDDEN" if refusal.reply.status == 403 else "NOT_FOUND"
        return {"data": {"minimizeComment": None}, "errors": [{"type": kind, "message": str(refusal)}]}
    return {"data": {"minimizeComment": {"clientMutationId": None, "minimizedComment": {"isMinimized": True}}}}


@route("GET", "/issues", "issues:read")
def list_issues(server, request):
    """Pull requests are among them, as on GitHub."""
    repo, query = server.repo, request.query
    issues = [
        issue
        for issue in repo.issues.values()
        if query.get("state", "open") in ("all", issue.state)
        and query.get("creator", issue.author) == issue.author
        and set(filter(None, query.get("labels", "").split(","))) <= set(issue.labels)
    ]
    ordered = issues if query.get("direction") == "asc" else issues[::-1]
    return page(repo, request, ordered, lambda issue: shapes.issue(repo, issue))


def _edit(repo, issue, request):
    if "body" in request.body:
        issue.body = _text(request)
    if "title" in request.body:
        issue.title = _text(request, "title", TITLE_LIMIT)
    if "state" in request.body:
        issue.closed = repo.clock.now() if request.body["state"] == "closed" else None
    issue.labels = request.body.get("labels", issue.labels)
    return shapes.issue(repo, issue)


@route("POST", "/issues", "issues:write")
def create_issue(server, request):
    issue = server.repo.add_issue(request.token.login, _text(request, "title", TITLE_LIMIT))
    return Reply(_edit(server.repo, issue, request), 201)


@route("PATCH", "/issues/{issue_number}")
def update_issue(server, request, issue_number):
    return _edit(server.repo, _issue(server, request, issue_number, "write"), request)
