"""Reads and writes `manifest.json`, and reads `checksums.txt`. Both list a folder's files with their checksums."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries.limits import BadBinary, damaged
from ci_bot.errors import quoted
from ci_bot.model.image import Problem

MANIFEST = "manifest.json"
CHECKSUMS = "checksums.txt"
FORMAT = "ci-bot-manifest"
VERSION = 1

_CHECKSUM_LINE = re.compile(r"(?P<escaped>\\?)(?P<sha256>[0-9a-fA-F]{64})(?: [ *]?|\t)(?P<path>.+)")
_TAGGED_LINE = re.compile(r"(?P<escaped>\\?)SHA256 \((?P<path>.+)\) = (?P<sha256>[0-9a-fA-F]{64})")


class ForeignManifest(BadBinary):
    """A `manifest.json` is valid JSON, but another program wrote it. Many programs use that file name."""


@dataclass(frozen=True)
class ManifestEntry:
    """One file in a manifest or in a list of checksums."""

    #: The path from the manifest's folder, with forward slashes.
    path: str
    sha256: str
    #: The size in bytes. It is None in a list of checksums, which gives no sizes.
    size: int | None = None
    executable: bool = False
    #: For an archive, the checksum of the cubin inside it.
    cubin_sha256: str = ""
    #: The source file that the bot compiled this file from, if it did.
    source: str = ""


@dataclass(frozen=True)
class Manifest:
    """The files that a folder should hold."""

    files: tuple[ManifestEntry, ...]
    #: The job that built the folder, and its fingerprint. Both are empty unless a job wrote the manifest and passed.
    job_id: str = ""
    fingerprint: str = ""


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def archive_entry(path: str, archive: bytes, cubin: bytes, source: str = "") -> ManifestEntry:
    return ManifestEntry(path, sha256_of(archive), len(archive), cubin_sha256=sha256_of(cubin), source=source)


def file_entry(folder: Path, path: str) -> ManifestEntry:
    with (folder / path).open("rb") as file:
        status = os.fstat(file.fileno())
        return ManifestEntry(
            path, hashlib.file_digest(file, "sha256").hexdigest(), status.st_size, bool(status.st_mode & 0o100)
        )


def dump_manifest(manifest: Manifest) -> bytes:
    """Returns the content of `manifest.json`. The bytes do not depend on the order of the entries."""
    entries = sorted(manifest.files, key=lambda entry: entry.path)
    files = [{key: value for key, value in vars(entry).items() if value or key == "size"} for entry in entries]
    job = {key: value for key, value in vars(manifest).items() if value and key != "files"}
    return json.dumps({"format": FORMAT, "version": VERSION, **job, "files": files}, indent=2).encode() + b"\n"


def parse_manifest(content: bytes) -> Manifest:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        raise damaged("it is not JSON") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ForeignManifest(f'is not a manifest of ci-bot: it lacks "format": "{FORMAT}". `ci-bot pack` writes one.')
    from ci_bot.binaries.manifest_schema import ManifestJson, ManifestVersionJson

    if (version := ManifestVersionJson.checked(data).version) != VERSION:
        raise BadBinary(f"is a manifest of version {version}, and this ci-bot reads {VERSION}. Upgrade ci-bot.")
    parsed = ManifestJson.checked(data)
    return Manifest(tuple(ManifestEntry(**vars(entry)) for entry in parsed.files), parsed.job_id, parsed.fingerprint)


def parse_checksums(content: bytes) -> Manifest:
    """Parses what `sha256sum` writes, with or without `--tag`."""
    entries = []
    # The file may be UTF-8, with or without a byte order mark, or PowerShell's UTF-16. The `json` module already has a
    # function that tells these apart.
    for number, line in enumerate(content.decode(json.detect_encoding(content), "replace").split("\n"), start=1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        match = _CHECKSUM_LINE.fullmatch(line) or _TAGGED_LINE.fullmatch(line)
        if not match:
            raise BadBinary(
                f"has {quoted(line)} on line {number}, not a SHA-256 and a name. Write it with `sha256sum`."
            )
        path = match["path"]
        if match["escaped"]:
            path = re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r"}.get(escape[1], escape[1]), path)
        entries.append(ManifestEntry(path, match["sha256"].lower()))
    return Manifest(tuple(entries))


def lies_outside(path: str) -> bool:
    return path.startswith("/") or "\0" in path or posixpath.normpath(path).split("/")[0] == ".."


def outside_message(entry: ManifestEntry) -> str:
    return f"lists {quoted(entry.path)}, which lies outside its folder. List only what the folder holds."


def absent_message(listing: str) -> str:
    return f"is listed in {listing}, and is absent. Restore it, or write {listing} again."


def mismatch_message(listing: str) -> str:
    return f"does not have the checksum that {listing} gives. Restore it, or write {listing} again."


def check_files(entries: Iterable[ManifestEntry], folder: Path) -> list[Problem]:
    """Returns a problem for each listed file that is outside the folder, is absent, or has another checksum."""
    problems = []
    for entry in entries:
        if lies_outside(entry.path):
            problems.append(Problem(outside_message(entry), MANIFEST))
        elif not os.path.isfile(folder / entry.path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
            problems.append(Problem(absent_message(MANIFEST), entry.path))
        elif file_entry(folder, entry.path).sha256 != entry.sha256:
            problems.append(Problem(mismatch_message(MANIFEST), entry.path))
    return problems
