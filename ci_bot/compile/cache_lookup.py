"""Finds the result of an earlier compile in the cache, and makes sure that the result is still right.

Which headers a compile reads is known only after it has run, so a lookup takes three steps:

1. The *key* is a hash of what is known beforehand: the compiler, the flags, the source's name, the architecture.

2. Under the key, the cache lists *footprints*. A footprint names the headers that an earlier compile with this key
read, and every place where that compile may have looked for a header.

3. The *state* of a footprint is a hash of those headers' content, and of which of those places hold a file. A result is
stored under the key, the source's content, the footprint and its state. So it is not found once a header has been
edited, or once a new header exists that the compiler would find first.

Sources with the same includes share a footprint, so a build works out each state only once.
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
    """All that is kept of a successful compile: the cubin in its archive, the PTX, and what the compiler printed."""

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
    """The time and the memory that a compile takes. The pool schedules by them."""

    seconds: float
    peak_bytes: int


class CacheLookup(NamedTuple):
    """What the cache knows about one compile."""

    #: None for a miss.
    packed: PackedCubin | None = None
    #: The cost of the last compile with this key. It is known even on a miss, when files have been edited since.
    cost: CompileCost | None = None


class _Footprint(NamedTuple):
    """The headers that a compile read, and where it may have looked for more: any of `names` in any of `folders`."""

    headers: list[str]
    folders: list[str]
    names: list[str]
    #: Whether the result contains the checkout's path, and so is right only for this checkout.
    holds_root: bool


class _RecordedFootprint(NamedTuple):
    """A footprint that this build has stored, with what must be checked again after each compile that has it."""

    #: The footprint's own key in the cache.
    footprint: str
    #: The headers that were read, and the other files that exist where a header may have been looked for.
    files: set[str]
    folders: list[str]
    #: The names that the source and its headers test for with `__has_include`.
    tested: set[str]


class CompileCache:
    """The compile cache as seen by one compiler, with one set of flags, in one checkout."""

    def __init__(self, cache: CacheFolder, files: SourceFileReader, root: Path, identity: CompilerIdentity) -> None:
        self._cache = cache
        self._files = files
        self._root = root
        self._identity = identity
        # "" is the working folder, where the compiler looks for a file that a flag such as `-include` names.
        self._folders = ["", *(folder.rstrip("/") or "/" for folder in identity.folders)]
        self._real_folders = {os.path.realpath(root / folder) for folder in self._folders}
        self._states: dict[str, str] = {}
        self._recorded: dict[str, _RecordedFootprint] = {}
        # The reader remembers its first look at each folder and file. Look before anything compiles, so that a change
        # during the build is noticed.
        for folder in self._folders:
            files.listing(root, folder)
        for path in identity.files:
            files.digest(root, path)

    def key(self, request: CompileRequest, extra_parts: list[str]) -> str:
        """The compile's key. `extra_parts` is whatever else the caller's result depends on."""
        asked = request.source, request.arch.sm, list(request.macros.items()), request.instantiate
        return digest_of(__version__, self._identity.digest, asked, extra_parts)

    def find(self, key: str, source: str) -> CacheLookup:
        """Tries each footprint that is listed under the key, newest first, against the files as they are."""
        self._files.listing(self._root, posixpath.dirname(source))
        cost, footprints = self._cost_and_footprints(key)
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
        """Stores a compile's result and returns "". If the result is not safe to store, returns the reason instead.

        `started` is the value of `file_clock()` when the compile began.
        """
        if result.headers is None:
            return "the compiler did not say which headers it read"
        if flag := _UNPREDICTABLE_FLAG.search(" ".join([self._identity.flags, *request.macros.values()])):
            return f"a flag uses {flag[0]}"
        source, headers = request.source, sorted({*result.headers, *self._identity.files})
        for path in (source, *headers):
            if text := self._files.directives(self._root, path).unpredictable:
                return f"{posixpath.normpath(path)} uses {text}"
        # Code with line numbers also contains the full path of each file.
        holds_root = b".debug_line" in result.cubin or b"\t.file\t" in result.ptx
        directives = self._files.directives(self._root, source)
        shape = digest_of(posixpath.dirname(source), directives.included, directives.tested, headers, holds_root)
        if shape not in self._recorded:
            self._recorded[shape] = self._record(source, headers, holds_root)
        recorded = self._recorded[shape]
        if not self._unchanged_since(source, recorded, started):
            return "its files changed during the build"
        self._cache.put(self._result_key(key, source, recorded.footprint), packed.to_bytes())
        names = list(dict.fromkeys([recorded.footprint, *self._cost_and_footprints(key)[1]]))[:_MAX_FOOTPRINTS]
        self._cache.put(key, json.dumps([cost.seconds, cost.peak_bytes, names]).encode())
        return ""

    def _result_key(self, key: str, source: str, footprint: str) -> str:
        return digest_of(key, self._files.digest(self._root, source), footprint, self._states[footprint])

    def _cost_and_footprints(self, key: str) -> tuple[CompileCost | None, list[str]]:
        """What is stored under the key itself: the last compile's cost, and the keys of the footprints."""
        stored = self._cache.get(key)
        if not stored:
            return None, []
        seconds, peak_bytes, footprints = json.loads(stored)
        return CompileCost(seconds, peak_bytes), footprints

    def _record(self, source: str, headers: list[str], holds_root: bool) -> _RecordedFootprint:
        """Works out a compile's footprint and its state, and stores the footprint."""
        files, root = self._files, self._root
        footprint = self._footprint(source, headers, holds_root)
        name = digest_of(*footprint)
        self._cache.put(name, json.dumps(footprint).encode())
        self._states[name] = self._state(footprint)
        existing = files.existing(root, footprint.folders, footprint.names)
        tested = {name for path in (source, *headers) for name in files.directives(root, path).tested}
        return _RecordedFootprint(name, {*footprint.headers, *existing}, footprint.folders, tested)

    def _footprint(self, source: str, headers: list[str], holds_root: bool) -> _Footprint:
        """Errs on the safe side: any name that may have been asked for counts in any folder that may be searched."""
        files, root = self._files, self._root
        folders = sorted({*self._folders, *map(posixpath.dirname, [source, *headers])})
        known_folders = self._real_folders.union(folders)
        names: set[str] = set()
        for directives in (files.directives(root, path) for path in (source, *headers)):
            names.update(directives.included, directives.tested)
        # The text does not show which name `#include MACRO` asked for. So each ending of a header's path that may have
        # been that name counts too: for /usr/include/a/b.h, "b.h", "a/b.h" and so on.
        for parts in (path.split("/") for path in headers):
            cuts = range(len(parts))
            names.update("/".join(parts[cut:]) for cut in cuts if parts[0] or "/".join(parts[:cut]) in known_folders)
        # Two kinds of file matter although gcc does not list them. It silently skips an identical copy of a
        # `#pragma once` header, and would read that copy if it differed. And it lists a system header by its real path,
        # not by the link that led there. Both are found here by having the same content as a listed header.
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
        """Whether the state that will be stored describes the files that the compiler really saw.

        A file may change during the build. If a new header appeared and mattered, the compiler read it, so the check of
        the files catches it. Only a header that is just tested for with `__has_include` is never read, so a fresh
        reader looks for those again.
        """
        where = self._root, recorded.folders, recorded.tested
        if self._files.existing(*where) != SourceFileReader().existing(*where):
            return False
        return self._files.unchanged(self._root, [source, *recorded.files], started)
