"""Git's objects, in memory and in git's own encoding, so that they pass to and from real repositories unchanged."""

import hashlib
import os
import subprocess
import textwrap
import zlib
from typing import NamedTuple

FILE, LINK, SUBMODULE, FOLDER = "100644", "120000", "160000", "040000"


class Entry(NamedTuple):
    mode: str
    sha: str

    @property
    def kind(self):
        return {FOLDER: "tree", SUBMODULE: "commit"}.get(self.mode, "blob")


class Commit(NamedTuple):
    sha: str
    tree: str
    parents: list
    message: str


def _git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True).stdout


class Objects:
    def __init__(self):
        self._objects = {}

    def _put(self, kind, content):
        sha = hashlib.sha1(f"{kind} {len(content)}\0".encode() + content).hexdigest()
        self._objects[sha] = kind, content
        return sha

    def kind(self, sha):
        return self._objects[sha][0] if sha in self._objects else None

    def content(self, sha):
        return self._objects[sha][1]

    def blob(self, content, mode=FILE):
        return Entry(
            mode, self._put("blob", textwrap.dedent(content).encode() if isinstance(content, str) else content)
        )

    def add_commit(self, parents, changes, message):
        """`changes` to the first parent: text is dedented, bytes and an `Entry` stay as they are, None deletes."""
        files = self.files(parents[0]) if parents else {}
        for path, content in changes.items():
            if content is None:
                files.pop(path, None)
            else:
                files[path] = content if isinstance(content, Entry) else self.blob(content)
        person = "Test <test@example.invalid> 1700000000 +0000"
        lines = [f"tree {self._add_tree(files)}", *(f"parent {parent}" for parent in parents)]
        return self._put("commit", "\n".join([*lines, f"author {person}", f"committer {person}", "", message]).encode())

    def _add_tree(self, files):
        entries, folders = {}, {}
        for path, entry in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                folders.setdefault(name, {})[rest] = entry
            else:
                entries[os.fsencode(name)] = entry
        # Git sorts a folder as if its name ended in a slash.
        entries |= {os.fsencode(f"{name}/"): Entry(FOLDER, self._add_tree(inner)) for name, inner in folders.items()}
        rows = (
            b"%s %s\0%s" % (entry.mode.lstrip("0").encode(), name.rstrip(b"/"), bytes.fromhex(entry.sha))
            for name, entry in sorted(entries.items())
        )
        return self._put("tree", b"".join(rows))

    def commit(self, sha):
        header, _, message = self.content(sha).decode().partition("\n\n")
        lines = header.splitlines()
        parents = [line.removeprefix("parent ") for line in lines if line.startswith("parent ")]
        return Commit(sha, lines[0].removeprefix("tree "), parents, message.rstrip("\n"))

    def walk(self, tree, *, recursive=True, prefix=""):
        """Each path and its entry, a folder before what it holds."""
        content, start = self.content(tree), 0
        while start < len(content):
            end = content.index(b"\0", start)
            mode, name = os.fsdecode(content[start:end]).split(" ", 1)
            entry, start = Entry(mode.zfill(6), content[end + 1 : end + 21].hex()), end + 21
            yield prefix + name, entry
            if recursive and entry.mode == FOLDER:
                yield from self.walk(entry.sha, prefix=f"{prefix}{name}/")

    def files(self, commit):
        return {path: entry for path, entry in self.walk(self.commit(commit).tree) if entry.mode != FOLDER}

    def find(self, commit, path):
        entry = Entry(FOLDER, self.commit(commit).tree)
        for name in filter(None, path.split("/")):
            if entry is None or entry.mode != FOLDER:
                return None
            entry = dict(self.walk(entry.sha, recursive=False)).get(name)
        return entry

    def history(self, sha):
        """A commit and all before it, parents first."""
        ordered, stack = {}, [sha]
        while stack:
            if waiting := [parent for parent in self.commit(stack[-1]).parents if parent not in ordered]:
                stack += waiting
            else:
                ordered[stack.pop()] = None
        return list(ordered)

    def merge_base(self, left, right):
        ancestors = set(self.history(left))
        return next((sha for sha in reversed(self.history(right)) if sha in ancestors), None)

    def changes(self, before, after):
        """Each path that differs between two commits, and its new entry or None."""
        old, new = self.files(before), self.files(after)
        return {path: new.get(path) for path in sorted(old.keys() | new.keys()) if old.get(path) != new.get(path)}

    def merge(self, base, head, message):
        """Where both changed a file, the head wins."""
        present, changes = self.files(base), self.changes(self.merge_base(base, head), head)
        return self.add_commit([base, head], {p: e for p, e in changes.items() if e or p in present}, message)

    def mirror(self, folder):
        """Takes in every object of a real repository, and returns its HEAD."""
        listing, start = _git(folder, "cat-file", "--batch", "--batch-all-objects"), 0
        while start < len(listing):
            end = listing.index(b"\n", start)
            _, kind, size = listing[start:end].decode().split()
            self._put(kind, listing[end + 1 : end + 1 + int(size)])
            start = end + int(size) + 2
        return _git(folder, "rev-parse", "HEAD").decode().strip()

    def check_out(self, sha, folder):
        """Makes a real repository in `folder`, detached at the commit, as actions/checkout does."""
        folder.mkdir(parents=True, exist_ok=True)
        _git(folder, "init", "--quiet")
        for name, (kind, content) in self._objects.items():
            path = folder / ".git/objects" / name[:2] / name[2:]
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(zlib.compress(f"{kind} {len(content)}\0".encode() + content, 1))
        _git(folder, "checkout", "--quiet", "--detach", sha)
