"""The JSON of what several endpoints and event payloads show."""

import zlib

_USER_LINKS = "avatar events followers following gists organizations received_events repos starred subscriptions"
_REPOSITORY_LINKS = """
    archive assignees blobs branches clone collaborators comments commits compare contents contributors deployments
    downloads events forks git git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels
    languages merges milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn tags
    teams trees"""
_REPOSITORY_COUNTS = """
    forks forks_count network_count open_issues open_issues_count size stargazers_count subscribers_count watchers
    watchers_count"""
_REPOSITORY_FLAGS = "private archived disabled has_discussions has_downloads has_pages has_projects has_wiki"
LONG_AGO = "2023-11-14T22:13:20Z"


def links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def identity(kind, number):
    return {"id": number, "node_id": f"{kind}_{number}"}


def user(repo, login):
    url = f"{repo.api_url}/users/{login.replace('[bot]', '%5Bbot%5D')}"
    return {
        **identity("U", zlib.crc32(login.encode())),
        **links(url, _USER_LINKS),
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "url": url,
        "html_url": f"{repo.server_url}/{login.removesuffix('[bot]')}",
        "gravatar_id": "",
        "site_admin": False,
    }


def repository(repo, name=None):
    name = name or repo.name
    url, (owner, short_name) = f"{repo.api_url}/repos/{name}", name.split("/")
    return {
        **identity("R", zlib.crc32(name.encode())),
        **links(url, _REPOSITORY_LINKS),
        **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(_REPOSITORY_FLAGS.split(), False),
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), LONG_AGO),
        "name": short_name,
        "full_name": name,
        "owner": user(repo, owner),
        "url": url,
        "html_url": f"{repo.server_url}/{name}",
        "fork": name != repo.name,
        "has_issues": True,
        "default_branch": repo.default_branch,
    }


def commit(repo, sha):
    found, person = repo.objects.commit(sha), {"name": "Test", "email": "test@example.invalid", "date": LONG_AGO}
    url = f"{repo.url}/commits/{sha}"
    return {
        "sha": sha,
        "node_id": f"C_{sha}",
        "url": url,
        "html_url": f"{repo.html_url}/commit/{sha}",
        "comments_url": f"{url}/comments",
        "author": None,
        "committer": None,
        "parents": [{"sha": parent, "url": f"{repo.url}/commits/{parent}"} for parent in found.parents],
        "commit": {
            "url": f"{repo.url}/git/commits/{sha}",
            "author": person,
            "committer": person,
            "message": found.message,
            "comment_count": 0,
            "tree": {"sha": found.tree, "url": f"{repo.url}/git/trees/{found.tree}"},
        },
    }


def _page_of(repo, issue):
    return f"{repo.html_url}/{'pull' if issue.head else 'issues'}/{issue.number}"


def comment(repo, comment):
    return {
        **identity("IC", comment.id),
        "url": f"{repo.url}/issues/comments/{comment.id}",
        "html_url": f"{_page_of(repo, repo.issues[comment.issue])}#issuecomment-{comment.id}",
        "issue_url": f"{repo.url}/issues/{comment.issue}",
        "user": user(repo, comment.author),
        "body": comment.body,
        "created_at": repo.clock.stamp(comment.created),
        "updated_at": repo.clock.stamp(comment.updated),
        # What GitHub says of a private member, whatever their role.
        "author_association": "CONTRIBUTOR",
    }


def _thread(repo, issue):
    return {
        "number": issue.number,
        "html_url": _page_of(repo, issue),
        "title": issue.title,
        "body": issue.body,
        "state": issue.state,
        "user": user(repo, issue.author),
        "author_association": "CONTRIBUTOR",
        "comments": len(repo.comments_on(issue.number)),
        "comments_url": f"{repo.url}/issues/{issue.number}/comments",
        "created_at": repo.clock.stamp(issue.created),
        "updated_at": repo.clock.stamp(issue.closed or issue.created),
        "closed_at": repo.clock.stamp(issue.closed),
        "locked": False,
        "assignee": None,
        "milestone": None,
    }


def issue(repo, issue):
    url, page = f"{repo.url}/issues/{issue.number}", _page_of(repo, issue)
    pull = {"url": f"{repo.url}/pulls/{issue.number}", "html_url": page, **links(page, "diff patch")}
    return {
        **identity("I", issue.number),
        **_thread(repo, issue),
        **links(url, "events labels"),
        "url": url,
        "repository_url": repo.url,
        "labels": [{"name": name} for name in issue.labels],
        **({"pull_request": pull} if issue.head else {}),
    }


def pull(repo, issue):
    def side(name, branch, sha):
        owner = name.split("/")[0]
        shown = repository(repo, name)
        return {"label": f"{owner}:{branch}", "ref": branch, "sha": sha, "repo": shown, "user": shown["owner"]}

    url, head = f"{repo.url}/pulls/{issue.number}", issue.head
    related = ("comments", "commits", "statuses", "html", "issue", "review_comments", "review_comment", "self")
    return {
        **identity("PR", issue.number),
        **_thread(repo, issue),
        **links(url, "commits diff patch review_comment review_comments statuses"),
        **dict.fromkeys(("additions", "deletions", "changed_files", "commits", "review_comments"), 0),
        **dict.fromkeys(("auto_merge", "merge_commit_sha", "mergeable", "merged_by")),
        "url": url,
        "issue_url": f"{repo.url}/issues/{issue.number}",
        "_links": {name: {"href": f"{url}/{name}"} for name in related},
        "head": side(head.repository, head.branch, head.sha),
        "base": side(repo.name, head.base, head.base_sha),
        "labels": [],
        "draft": False,
        "merged": head.merged,
        "merged_at": repo.clock.stamp(issue.closed) if head.merged else None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
    }
