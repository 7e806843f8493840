"""Reads a commit's whole tree, however large. If a file were missing, a change to it would not change a fingerprint."""

from collections.abc import Iterator

from ci_bot.forges.github.api import ApiError, GitHubApi
from ci_bot.model.tree import Tree


def read_tree(api: GitHubApi, commit: str) -> Tree:
    return Tree(dict(_entries(api, commit, "")))


def _entries(api: GitHubApi, tree_id: str, folder: str) -> Iterator[tuple[str, str]]:
    # These stay plain dicts, because a model for each of 100,000 entries would cost more than the request.
    listing = api.get_json(f"/git/trees/{tree_id}", recursive=1)
    is_whole = not listing["truncated"]
    if not is_whole:
        listing = api.get_json(f"/git/trees/{tree_id}")
        if listing["truncated"]:
            raise ApiError(
                f"GitHub will not list all of the folder /{folder}, so no fingerprint could be trusted. Split it."
            )
    for entry in listing["tree"]:
        if entry["type"] != "tree":
            yield folder + entry["path"], f"{entry['mode']} {entry['sha']}"
        elif not is_whole:
            yield from _entries(api, entry["sha"], f"{folder}{entry['path']}/")
