"""The repository: its branches, files, trees, history and people."""

import base64
import posixpath
from itertools import islice
from urllib.parse import quote

from tests.support.github.api import shapes
from tests.support.github.objects import FOLDER, LINK, SUBMODULE
from tests.support.github.protocol import Refusal, Reply, page, route

_INLINE_LIMIT = 1024 * 1024
_LEGACY_PERMISSIONS = {"maintain": "write", "triage": "read"}


def _commit(repo, ref):
    if sha := repo.resolve(ref):
        return sha
    raise Refusal(404, f"No commit found for the ref {ref}")


@route("GET", "")
def get_repository(server, request):
    return shapes.repository(server.repo)


@route("GET", "/git/ref/{ref}", "contents:read")
def get_ref(server, request, ref):
    repo = server.repo
    if not ref.startswith("heads/") or not (sha := repo.branches.get(ref.removeprefix("heads/"))):
        raise Refusal
    target = {"type": "commit", "sha": sha, "url": f"{repo.url}/git/commits/{sha}"}
    return {"ref": f"refs/{ref}", "node_id": f"REF_{ref}", "url": f"{repo.url}/git/refs/{ref}", "object": target}


def _content(repo, path, entry):
    url = f"{repo.url}/contents/{quote(path)}"
    return {
        "type": {FOLDER: "dir", LINK: "symlink", SUBMODULE: "submodule"}.get(entry.mode, "file"),
        "name": posixpath.basename(path),
        "path": path,
        "sha": entry.sha,
        "size": len(repo.objects.content(entry.sha)) if entry.kind == "blob" else 0,
        "url": url,
        "_links": {"self": url, "git": None, "html": None},
        **dict.fromkeys(("git_url", "html_url", "download_url")),
    }


@route("GET", "/contents/{path}", "contents:read")
def get_content(server, request, path):
    repo, objects = server.repo, server.repo.objects
    commit = _commit(repo, request.query.get("ref", repo.default_branch))
    if (entry := objects.find(commit, path)) is None:
        raise Refusal
    shown = _content(repo, path, entry)
    if entry.mode == FOLDER:
        return [_content(repo, *inner) for inner in objects.walk(entry.sha, recursive=False, prefix=f"{path}/")]
    if entry.mode == SUBMODULE:
        return {**shown, "submodule_git_url": f"{repo.server_url}/other/module.git"}
    if entry.mode == LINK:
        # A link to a file of the repository is answered with that file.
        target = objects.content(entry.sha).decode()
        path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if (entry := objects.find(commit, path)) is None or not entry.mode.startswith("100"):
            return {**shown, "target": target}
        shown = _content(repo, path, entry)
    content = objects.content(entry.sha)
    if ".raw" in request.headers.get("Accept", ""):
        return Reply(content)
    if len(content) > _INLINE_LIMIT:
        return {**shown, "encoding": "none", "content": ""}
    return {**shown, "encoding": "base64", "content": base64.encodebytes(content).decode()}


@route("GET", "/git/blobs/{file_sha}", "contents:read")
def get_blob(server, request, file_sha):
    if server.repo.objects.kind(file_sha) != "blob":
        raise Refusal
    content = server.repo.objects.content(file_sha)
    return {
        "sha": file_sha,
        "node_id": f"B_{file_sha}",
        "url": f"{server.repo.url}/git/blobs/{file_sha}",
        "size": len(content),
        "encoding": "base64",
        "content": base64.encodebytes(content).decode(),
    }


@route("GET", "/git/trees/{tree_sha}", "contents:read")
def get_tree(server, request, tree_sha):
    def show(path, entry):
        shown = {"path": path, "mode": entry.mode, "type": entry.kind, "sha": entry.sha}
        return {**shown, "size": len(objects.content(entry.sha))} if entry.kind == "blob" else shown

    repo, objects = server.repo, server.repo.objects
    # Asked for a commit's tree, GitHub answers with the commit's id, not the tree's.
    sha = tree_sha if objects.kind(tree_sha) == "tree" else _commit(repo, tree_sha)
    tree = sha if objects.kind(sha) == "tree" else objects.commit(sha).tree
    # Any value asks for recursion, "false" and "0" too.
    recursive = "recursive" in request.query
    entries = objects.walk(tree, recursive=recursive)
    shown = [show(*entry) for entry in islice(entries, server.faults.tree_limit if recursive else None)]
    return {"sha": sha, "url": f"{repo.url}/git/trees/{sha}", "tree": shown, "truncated": any(entries)}


def _changed_files(repo, base, head):
    before, urls = repo.objects.files(base), shapes.links(f"{repo.html_url}/commit/{head}", "blob raw contents")
    return [
        {
            "filename": path,
            "sha": (entry or before[path]).sha,
            "status": "removed" if entry is None else "modified" if path in before else "added",
            **dict.fromkeys(("additions", "deletions", "changes"), 1),
            **urls,
        }
        for path, entry in islice(repo.objects.changes(base, head).items(), 300)
    ]


@route("GET", "/compare/{basehead}", "contents:read")
def compare(server, request, basehead):
    repo, objects = server.repo, server.repo.objects
    base, head = (_commit(repo, ref) for ref in basehead.split("..."))
    if (merge_base := objects.merge_base(base, head)) is None:
        raise Refusal(404, f"No common ancestor between {base} and {head}.")
    on_base, on_head = set(objects.history(base)), objects.history(head)
    ahead, behind = [sha for sha in on_head if sha not in on_base], len(on_base.difference(on_head))
    if request.query:
        commits = page(repo, request, ahead, lambda sha: shapes.commit(repo, sha))
    else:
        commits = Reply([shapes.commit(repo, sha) for sha in ahead[-250:]])
    html_url = f"{repo.html_url}/compare/{basehead}"
    shown = {
        **shapes.links(html_url, "permalink diff patch"),
        "url": f"{repo.url}/compare/{basehead}",
        "html_url": html_url,
        "base_commit": shapes.commit(repo, base),
        "merge_base_commit": shapes.commit(repo, merge_base),
        "status": ("diverged" if behind else "ahead") if ahead else ("behind" if behind else "identical"),
        "ahead_by": len(ahead),
        "behind_by": behind,
        "total_commits": len(ahead),
        "commits": commits.body,
        **({} if request.is_page else {"files": _changed_files(repo, merge_base, head)}),
    }
    return Reply(shown, headers=commits.headers)


@route("GET", "/activity", "contents:read")
def list_activity(server, request):
    def show(push):
        return {
            **shapes.identity("PSH", push.id),
            "ref": f"refs/heads/{push.branch}",
            "before": push.before,
            "after": push.after,
            "activity_type": push.kind,
            "timestamp": repo.clock.stamp(push.moment),
            "actor": shapes.user(repo, push.actor),
        }

    repo, query = server.repo, request.query
    pushes = [
        push
        for push in repo.pushes
        if query.get("ref", push.branch).removeprefix("refs/heads/") == push.branch
        and query.get("activity_type", push.kind) == push.kind
    ]
    return page(repo, request, pushes if query.get("direction") == "asc" else pushes[::-1], show, cursor=True)


@route("GET", "/collaborators/{username}/permission")
def get_permission(server, request, username):
    repo = server.repo
    role = next((role for login, role in repo.roles.items() if login.lower() == username.lower()), "read")
    base_role = repo.custom_roles.get(role, role)
    return {
        "permission": _LEGACY_PERMISSIONS.get(base_role, base_role),
        "role_name": role,
        "user": {**shapes.user(repo, username), "role_name": role},
    }


@route("GET", "/rules/branches/{branch}")
def list_rules(server, request, branch):
    checks = [{"context": context} for context in server.repo.rules.get(branch, ())]
    parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
    rules = [{"type": "required_status_checks", "parameters": parameters, "ruleset_id": 1}] if checks else []
    return page(server.repo, request, rules, dict)


@route("GET", "/branches/{branch}", "contents:read")
def get_branch(server, request, branch):
    repo = server.repo
    if branch not in repo.branches:
        raise Refusal(404, "Branch not found")
    url, contexts = f"{repo.url}/branches/{branch}", list(repo.protection.get(branch, ()))
    required = {
        "enforcement_level": "everyone" if contexts else "off",
        "contexts": contexts,
        "checks": [{"context": context, "app_id": None} for context in contexts],
    }
    return {
        "name": branch,
        "commit": shapes.commit(repo, repo.branches[branch]),
        "_links": {"self": url, "html": f"{repo.html_url}/tree/{branch}"},
        "protected": branch in repo.protection or branch in repo.rules,
        "protection": {"enabled": branch in repo.protection, "required_status_checks": required},
        "protection_url": f"{url}/protection",
    }
