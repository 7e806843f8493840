"""`manifest.json` and `checksums.txt`: what a folder should hold."""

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
    """Sound JSON that another program wrote: the file name is a common one."""


@dataclass(frozen=True)
class ManifestEntry:
    #: From the manifest's folder, with forward slashes.
    path: str
    sha256: str
    #: None in a list of checksums.
    size: int | None = None
    executable: bool = False
    #: Of the cubin inside an archive.
    cubin_sha256: str = ""
    source: str = ""


@dataclass(frozen=True)
class Manifest:
    files: tuple[ManifestEntry, ...]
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
    """The same bytes for the same files, in whatever order they were listed."""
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
    """What `sha256sum` writes, with or without `--tag`."""
    entries = []
    # JSON has the same need to tell UTF-8, its byte order mark and PowerShell's UTF-16 apart.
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


def outside(entry: ManifestEntry) -> str:
    return f"lists {quoted(entry.path)}, which lies outside its folder. List only what the folder holds."


def absent(listing: str) -> str:
    return f"is listed in {listing}, and is absent. Restore it, or write {listing} again."


def differing(listing: str) -> str:
    return f"does not have the checksum that {listing} gives. Restore it, or write {listing} again."


def check_files(entries: Iterable[ManifestEntry], folder: Path) -> list[Problem]:
    """One problem for each listed file that the folder does not hold, byte for byte."""
    problems = []
    for entry in entries:
        if lies_outside(entry.path):
            problems.append(Problem(outside(entry), MANIFEST))
        elif not os.path.isfile(folder / entry.path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
            problems.append(Problem(absent(MANIFEST), entry.path))
        elif file_entry(folder, entry.path).sha256 != entry.sha256:
            problems.append(Problem(differing(MANIFEST), entry.path))
    return problems
