"""Finding an earlier compile's result, and knowing that it still holds.

A compile's *key* is all that is known before it: the compiler, the flags, the source's name. Under the key the cache
lists *footprints*: the headers that such compiles read, and the places where they may have looked for one. A result is
stored under the key, the source's content and the *state* of its footprint: those headers' content, and which of those
places hold a file. Sources with the same includes share a footprint, so a build works out each state once.
"""

import json
import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple, Self

import zstandard

from ci_bot import __version__
from ci_bot.compile.cache import CacheFolder
from ci_bot.compile.compiler import CompileRequest, CompilerIdentity, CompilerResult, digest_of
from ci_bot.compile.source_files import SourceFileReader

_MAX_FOOTPRINTS = 16
_UNPREDICTABLE_FLAG = re.compile(r"__(DATE|TIME|TIMESTAMP)__|__has_include")


class PackedCubin(NamedTuple):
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


class CompileCost(NamedTuple):
    seconds: float
    peak_bytes: int


class CacheLookup(NamedTuple):
    packed: PackedCubin | None = None
    #: Of the last compile with this key, whatever has been edited since.
    cost: CompileCost | None = None


class _Footprint(NamedTuple):
    headers: list[str]
    folders: list[str]
    names: list[str]
    #: The result is good only in this checkout.
    holds_root: bool


class _RecordedFootprint(NamedTuple):
    """A footprint that this build recorded, and what to look at again after each compile that has it."""

    footprint: str
    files: set[str]
    folders: list[str]
    tested: set[str]


class CompileCache:
    """The cache, for one compiler with one set of flags in one checkout."""

    def __init__(self, cache: CacheFolder, files: SourceFileReader, root: Path, identity: CompilerIdentity) -> None:
        self._cache = cache
        self._files = files
        self._root = root
        self._identity = identity
        # The working folder is searched for what flags include.
        self._folders = ["", *(folder.rstrip("/") or "/" for folder in identity.folders)]
        self._real_folders = {os.path.realpath(root / folder) for folder in self._folders}
        self._states: dict[str, str] = {}
        self._recorded: dict[str, _RecordedFootprint] = {}
        # A first look now, so that a change during the build shows as one.
        for folder in self._folders:
            files.listing(root, folder)
        for path in identity.files:
            files.digest(root, path)

    def key(self, request: CompileRequest, extra_parts: list[str]) -> str:
        asked = request.source, request.arch.sm, list(request.macros.items()), request.instantiate
        return digest_of(__version__, self._identity.digest, asked, extra_parts)

    def find(self, key: str, source: str) -> CacheLookup:
        self._files.listing(self._root, posixpath.dirname(source))
        cost, footprints = self._index(key)
        for footprint in footprints:
            if footprint not in self._states and (stored := self._cache.get(footprint)):
                self._states[footprint] = self._state(_Footprint(*json.loads(stored)))
            if footprint in self._states and (stored := self._cache.get(self._result_key(key, source, footprint))):
                return CacheLookup(PackedCubin.from_bytes(stored), cost)
        return CacheLookup(cost=cost)

    def store(
        self,
        key: str,
        request: CompileRequest,
        result: CompilerResult,
        packed: PackedCubin,
        cost: CompileCost,
        started: int,
    ) -> str:
        """Stores the result of a compile that began at `started`, by the file clock. If it must not, says why."""
        if result.headers is None:
            return "the compiler did not say which headers it read"
        if flag := _UNPREDICTABLE_FLAG.search(" ".join([self._identity.flags, *request.macros.values()])):
            return f"a flag uses {flag[0]}"
        source, headers = request.source, sorted({*result.headers, *self._identity.files})
        for path in (source, *headers):
            if text := self._files.directives(self._root, path).unpredictable:
                return f"{posixpath.normpath(path)} uses {text}"
        # Line numbers come with each file's full path.
        holds_root = b".debug_line" in result.cubin or b"\t.file\t" in result.ptx
        directives = self._files.directives(self._root, source)
        shape = digest_of(posixpath.dirname(source), directives.included, directives.tested, headers, holds_root)
        if shape not in self._recorded:
            self._recorded[shape] = self._record(source, headers, holds_root)
        recorded = self._recorded[shape]
        if not self._unchanged_since(source, recorded, started):
            return "its files changed during the build"
        self._cache.put(self._result_key(key, source, recorded.footprint), packed.to_bytes())
        names = list(dict.fromkeys([recorded.footprint, *self._index(key)[1]]))[:_MAX_FOOTPRINTS]
        self._cache.put(key, json.dumps([cost.seconds, cost.peak_bytes, names]).encode())
        return ""

    def _result_key(self, key: str, source: str, footprint: str) -> str:
        return digest_of(key, self._files.digest(self._root, source), footprint, self._states[footprint])

    def _index(self, key: str) -> tuple[CompileCost | None, list[str]]:
        stored = self._cache.get(key)
        if not stored:
            return None, []
        seconds, peak_bytes, footprints = json.loads(stored)
        return CompileCost(seconds, peak_bytes), footprints

    def _record(self, source: str, headers: list[str], holds_root: bool) -> _RecordedFootprint:
        files, root = self._files, self._root
        footprint = self._footprint(source, headers, holds_root)
        name = digest_of(*footprint)
        self._cache.put(name, json.dumps(footprint).encode())
        self._states[name] = self._state(footprint)
        existing = files.existing(root, footprint.folders, footprint.names)
        tested = {name for path in (source, *headers) for name in files.directives(root, path).tested}
        return _RecordedFootprint(name, {*footprint.headers, *existing}, footprint.folders, tested)

    def _footprint(self, source: str, headers: list[str], holds_root: bool) -> _Footprint:
        """Any name that may have been asked for counts in any folder that may have been searched."""
        files, root = self._files, self._root
        folders = sorted({*self._folders, *map(posixpath.dirname, [source, *headers])})
        known_folders = self._real_folders.union(folders)
        names: set[str] = set()
        for directives in (files.directives(root, path) for path in (source, *headers)):
            names.update(directives.included, directives.tested)
        # `#include MACRO` shows only in the path that it led to.
        for parts in (path.split("/") for path in headers):
            cuts = range(len(parts))
            names.update("/".join(parts[cut:]) for cut in cuts if parts[0] or "/".join(parts[:cut]) in known_folders)
        # gcc passes over a copy of a `#pragma once` header without a word, and would read it if it differed.
        # It also reports a system header by its real path, and not by the link that led there.
        hiding = (path for path in headers if path.startswith("/") or files.directives(root, path).once)
        hidden = {files.digest(root, path) for path in hiding}
        copies = {path for path in files.existing(root, folders, names) if files.digest(root, path) in hidden}
        return _Footprint(sorted(copies.union(headers)), folders, sorted(names), holds_root)

    def _state(self, footprint: _Footprint) -> str:
        return digest_of(
            [self._files.digest(self._root, path) for path in footprint.headers],
            self._files.existing(self._root, footprint.folders, footprint.names),
            str(self._root) if footprint.holds_root else "",
        )

    def _unchanged_since(self, source: str, recorded: _RecordedFootprint, started: int) -> bool:
        """Whether the state is the one that the compiler saw.

        A header that came after the first look was read, if it mattered. Only one that is tested for leaves no trace.
        """
        where = self._root, recorded.folders, recorded.tested
        if self._files.existing(*where) != SourceFileReader().existing(*where):
            return False
        return self._files.unchanged(self._root, [source, *recorded.files], started)
