"""Finding an earlier compile's result, and knowing that it still holds.

A compile's *key* is all that is known before it: the compiler, the flags, the source's name. Under the key the cache
has *footprints*: the files that such compiles read, and the places where they may have looked for one. A result is
stored under the key and the *state* of its footprint: those files' content, and which of those places hold a file.
"""

import hashlib
import json
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import zstandard

from ci_bot import __version__
from ci_bot.toolchain.cache import Cache
from ci_bot.toolchain.compiler import Identity, Outcome, Request, digest_of
from ci_bot.toolchain.files import Files

_MAX_FOOTPRINTS = 16
_UNPREDICTABLE_FLAG = re.compile(r"__(DATE|TIME|TIMESTAMP)__|__has_include")


@dataclass(frozen=True)
class Product:
    """All that is kept of a compile that succeeded."""

    archive: bytes
    compressed_ptx: bytes
    log: str

    @property
    def ptx(self) -> bytes:
        return zstandard.decompress(self.compressed_ptx)

    def to_bytes(self) -> bytes:
        return json.dumps([len(self.archive), self.log]).encode() + b"\n" + self.archive + self.compressed_ptx

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        head, _, body = stored.partition(b"\n")
        archive_bytes, log = json.loads(head)
        return cls(body[:archive_bytes], body[archive_bytes:], log)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Lookup:
    product: Product | None = None
    #: Of the last compile with this key, whatever has been edited since.
    cost: Cost | None = None


class Reuse:
    """The cache, for one compiler with one set of flags in one checkout."""

    def __init__(self, cache: Cache, files: Files, root: Path, identity: Identity) -> None:
        self._cache = cache
        self._files = files
        self._root = root
        self._identity = identity
        # The working folder is searched for what flags include.
        self._folders = ["", *(folder.rstrip("/") or "/" for folder in identity.folders)]
        self._real_folders = {os.path.realpath(root / folder) for folder in self._folders}
        self._states: dict[str, str] = {}
        self._footprints: dict[tuple[object, ...], bytes] = {}
        # A first look now, so that a change during the build shows as one.
        for folder in self._folders:
            files.listing(root, folder)
        for path in identity.files:
            files.digest(root, path)

    def key(self, request: Request, more: list[str]) -> str:
        asked = request.source, request.arch.sm, list(request.macros.items()), request.instantiate
        return digest_of(__version__, self._identity.digest, asked, more)

    def find(self, key: str, source: str) -> Lookup:
        self._files.listing(self._root, posixpath.dirname(source))
        cost, footprints = self._index(key)
        for footprint in footprints:
            if stored := self._cache.get(digest_of(key, self._state(footprint))):
                return Lookup(Product.from_bytes(stored), cost)
        return Lookup(cost=cost)

    def keep(self, key: str, request: Request, outcome: Outcome, product: Product, cost: Cost, started: int) -> str:
        """Stores the result of a compile that began at `started`, by the file clock. If it must not, says why."""
        if outcome.headers is None:
            return "the compiler did not say which headers it read"
        if flag := _UNPREDICTABLE_FLAG.search(" ".join([self._identity.flags, *request.macros.values()])):
            return f"a flag uses {flag[0]}"
        read = sorted({request.source, *outcome.headers, *self._identity.files})
        for path in read:
            if text := self._files.directives(self._root, path).unpredictable:
                return f"{posixpath.normpath(path)} uses {text}"
        # Line numbers come with each file's full path.
        holds_root = b".debug_line" in outcome.cubin or b"\t.file\t" in outcome.ptx
        if (*read, holds_root) not in self._footprints:
            self._footprints[*read, holds_root] = self._footprint(read, holds_root)
        footprint = self._footprints[*read, holds_root]
        state = self._state(footprint)
        if not self._still_holds(footprint, started):
            return "its files changed during the build"
        self._cache.put(digest_of(key, state), product.to_bytes())
        footprints = list(dict.fromkeys([footprint, *self._index(key)[1]]))[:_MAX_FOOTPRINTS]
        lines = [json.dumps([cost.seconds, cost.peak_bytes]).encode(), *footprints]
        self._cache.put(key, zstandard.compress(b"\n".join(lines), 1))
        return ""

    def _index(self, key: str) -> tuple[Cost | None, list[bytes]]:
        stored = self._cache.get(key)
        if not stored:
            return None, []
        cost, *footprints = zstandard.decompress(stored).split(b"\n")
        return Cost(*json.loads(cost)), footprints

    def _footprint(self, read: list[str], holds_root: bool) -> bytes:
        """Any name that may have been asked for counts in any folder that may have been searched."""
        folders = sorted({*self._folders, *map(posixpath.dirname, read)})
        known_folders = self._real_folders.union(folders)
        names: set[str] = set()
        for path in read:
            directives = self._files.directives(self._root, path)
            names.update(directives.included, directives.tested)
            # `#include MACRO` shows only in the path that it led to.
            parts = path.split("/")
            cuts = range(len(parts))
            names.update("/".join(parts[cut:]) for cut in cuts if parts[0] or "/".join(parts[:cut]) in known_folders)
        # gcc passes over a copy of a `#pragma once` header without a word, and would read it if it differed.
        once = {self._files.digest(self._root, path) for path in read if self._files.directives(self._root, path).once}
        others = self._files.existing(self._root, folders, names)
        copies = {path for path in others if self._files.digest(self._root, path) in once}
        return json.dumps([sorted(copies.union(read)), folders, sorted(names), holds_root]).encode()

    def _state(self, footprint: bytes) -> str:
        name = hashlib.sha256(footprint).hexdigest()
        if name not in self._states:
            read, folders, names, holds_root = json.loads(footprint)
            self._states[name] = digest_of(
                name,
                [self._files.digest(self._root, path) for path in read],
                self._files.existing(self._root, folders, names),
                str(self._root) if holds_root else "",
            )
        return self._states[name]

    def _still_holds(self, footprint: bytes, started: int) -> bool:
        """Whether the state is the one that the compiler saw."""
        read, folders, names, _ = json.loads(footprint)
        existing = self._files.existing(self._root, folders, names)
        if existing != Files().existing(self._root, folders, names):
            return False
        return self._files.unchanged(self._root, {*read, *existing}, started)
