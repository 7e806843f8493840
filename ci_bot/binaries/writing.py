"""What `pack` and `embed` write, and the checks that come before it."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_bot.binaries import cpp, manifest
from ci_bot.binaries.archive import ARCHIVE_SUFFIX, SUFFIX, pack_archive, unpack_archive
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.names import label_of, without_arch
from ci_bot.binaries.scan import scan
from ci_bot.errors import InputError, quoted
from ci_bot.folders import locked_folder
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage, Problem


@dataclass(frozen=True)
class Written:
    """With any problem, nothing was written."""

    problems: list[Problem]
    warnings: list[Problem] = field(default_factory=list)
    #: The archives' names from `pack`, the symbols from `embed`.
    names: list[str] = field(default_factory=list)


def pack(paths: Sequence[Path], out: Path) -> Written:
    """Adds to the archives and the manifest that `out` already has."""
    _require_folder(out)
    # A manifest that is not the bot's is refused before anything is read.
    _entries_kept(out)
    for path in paths:
        if not path.is_dir() and label_of(path.name) != "a cubin":
            raise InputError(f"{path}: pack takes files called *.cubin, and folders of them.")
    found = scan(paths, only="a cubin")
    cubins: dict[str, str] = {}
    for image in found.images:
        name = posixpath.basename(image.path)
        if (first := cubins.setdefault(name, image.path)) != image.path:
            raise InputError(f"{first} and {image.path} would both become {name}{SUFFIX}. Rename one of them.")
    if found.problems:
        return Written(found.problems)
    # A parallel build calls `pack` for each cubin, and each call must add to what the last one wrote.
    with locked_folder(out):
        entries = _entries_kept(out)
        for name, source in cubins.items():
            cubin = Path(source).read_bytes()
            archive = pack_archive(name, cubin)
            _write_whole(out / (name + SUFFIX), archive)
            entries[name + SUFFIX] = manifest.archive_entry(name + SUFFIX, archive, cubin)
        _write_whole(out / manifest.MANIFEST, manifest.dump_manifest(manifest.Manifest(tuple(entries.values()))))
    return Written([], found.warnings, [name + SUFFIX for name in cubins])


def _entries_kept(out: Path) -> dict[str, manifest.ManifestEntry]:
    path = out / manifest.MANIFEST
    try:
        files = manifest.parse_manifest(path.read_bytes()).files if path.exists() else ()
    except BadBinary as error:
        raise InputError(f"{path} {error} To start a new manifest, remove it.") from None
    return {entry.path: entry for entry in files if os.path.lexists(out / entry.path)}


def embed(folder: Path, archs: Sequence[Arch], namespace: str, prefix: str, out: Path) -> Written:
    cpp.check_names(namespace, prefix)
    _require_folder(folder)
    _require_folder(out)
    for file in (out / "cubins.h", out / "cubins.cpp"):
        if file.is_file() and cpp.NOTICE.encode() not in file.read_bytes():
            raise InputError(f"`ci-bot embed` did not write {file}, and would replace it. Give --out another folder.")
    found = scan([folder], only="an archive")
    if found.problems:
        return Written(found.problems)
    machine_code = [Arch(arch.number, arch.suffix) for arch in archs]
    lacking, _ = check_coverage(found.images, machine_code, exact=False)
    if not (chosen := choose(found.images, archs)):
        return Written(lacking)
    symbols: dict[str, GpuImage] = {}
    for image in chosen:
        symbol = cpp.symbol_for(prefix, posixpath.basename(image.path).removesuffix(ARCHIVE_SUFFIX))
        if (first := symbols.setdefault(symbol, image)) is not image:
            raise InputError(f"{first.path} and {image.path} would both be {quoted(symbol)}. Rename one of them.")
    with locked_folder(out):
        arrays = [_extract(symbol, Path(image.path), out) for symbol, image in symbols.items()]
        header = cpp.header(arrays, namespace, [*archs, *(image.arch for image in chosen)])
        _write_whole(out / "cubins.h", header.encode())
        _write_whole(out / "cubins.cpp", cpp.source(arrays, namespace).encode())
        for stale in set(out.glob(f"embedded-{'[0-9a-f]' * 32}.bin")) - {out / array.file for array in arrays}:
            stale.unlink()
    return Written([], found.warnings + lacking, list(symbols))


def choose(images: Sequence[GpuImage], archs: Sequence[Arch]) -> list[GpuImage]:
    """Of archives whose names differ only in the architecture, the closest that run on each entry."""
    closest: dict[tuple[str, Arch], list[GpuImage]] = {}
    for image in sorted(images, key=lambda image: -image.arch.number):
        for arch in archs:
            if runs_on(image.arch, arch):
                best = closest.setdefault((without_arch(image.path), arch), [])
                if not best or best[0].arch.number == image.arch.number:
                    best.append(image)
    paths = {image.path for best in closest.values() for image in best}
    return [image for image in images if image.path in paths]


def _extract(symbol: str, archive: Path, out: Path) -> cpp.Array:
    cubin = unpack_archive(archive.read_bytes(), archive.name)
    # Named by content, so that cubins.cpp changes when a cubin does, and the assembler can find no stale namesake.
    file = f"embedded-{manifest.sha256_of(cubin)[:32]}.bin"
    _write_whole(out / file, cubin)
    return cpp.Array(symbol, file, len(cubin))


def _require_folder(path: Path) -> None:
    for each in (path, *path.parents):
        if each.exists() and not each.is_dir():
            raise InputError(f"{each} is a file. Name a folder.")


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".ci-bot-{os.getpid()}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
