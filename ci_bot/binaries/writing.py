"""Does the work of `ci-bot pack` and `ci-bot embed`. Each checks all its input before it writes anything."""

import logging
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_bot.binaries import cpp, manifest
from ci_bot.binaries.archive import ARCHIVE_SUFFIX, SUFFIX, pack_archive, unpack_archive
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.names import kind_by_name, without_arch
from ci_bot.binaries.scan import scan
from ci_bot.errors import InputError, quoted
from ci_bot.folders import locked_folder, write_atomically
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage, Problem

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WriteResult:
    """What `pack` or `embed` wrote. If there is any problem, nothing was written."""

    problems: list[Problem]
    warnings: list[Problem] = field(default_factory=list)
    #: For `pack`, the names of the archives. For `embed`, the names of the C++ arrays.
    names: list[str] = field(default_factory=list)


def pack(paths: Sequence[Path], out: Path) -> WriteResult:
    """Packs each cubin into an archive in `out`, and adds it to the manifest. Other archives in `out` stay."""
    _require_folder(out)
    # This raises if `out` has a manifest that is not the bot's, before any cubin is read.
    _entries_kept(out)
    if other := next((path for path in paths if not path.is_dir() and kind_by_name(path.name) != "a cubin"), None):
        raise InputError(f"{other}: pack takes files called *.cubin, and folders of them.")
    found = scan(paths, only="a cubin")
    cubins: dict[str, str] = {}
    for image in found.images:
        name = posixpath.basename(image.path)
        if (first := cubins.setdefault(name, image.path)) != image.path:
            raise InputError(f"{first} and {image.path} would both become {name}{SUFFIX}. Rename one of them.")
    if found.problems:
        return WriteResult(found.problems)
    # A parallel build calls `pack` for each cubin, and each call must add to what the last one wrote.
    with locked_folder(out):
        entries = _entries_kept(out)
        for name, source in cubins.items():
            cubin = Path(source).read_bytes()
            archive = pack_archive(name, cubin)
            write_atomically(out / (name + SUFFIX), archive)
            entries[name + SUFFIX] = manifest.archive_entry(name + SUFFIX, archive, cubin)
        write_atomically(out / manifest.MANIFEST, manifest.dump_manifest(manifest.Manifest(tuple(entries.values()))))
    return WriteResult([], found.warnings, [name + SUFFIX for name in cubins])


def _entries_kept(out: Path) -> dict[str, manifest.ManifestEntry]:
    """Returns the entries of the manifest in `out` whose files still exist, by path."""
    path = out / manifest.MANIFEST
    try:
        files = manifest.parse_manifest(path.read_bytes()).files if path.exists() else ()
    except BadBinary as error:
        raise InputError(f"{path} {error} To start a new manifest, remove it.") from None
    return {entry.path: entry for entry in files if os.path.lexists(out / entry.path)}


def embed(folder: Path, archs: Sequence[Arch], namespace: str, prefix: str, out: Path) -> WriteResult:
    """Writes C++ into `out` that embeds the cubins that GPUs of `archs` would run, from the archives in `folder`."""
    cpp.check_names(namespace, prefix)
    _require_folder(folder)
    _require_folder(out)
    for file in (out / "cubins.h", out / "cubins.cpp"):
        if file.is_file() and cpp.NOTICE.encode() not in file.read_bytes():
            raise InputError(f"`ci-bot embed` did not write {file}, and would replace it. Give --out another folder.")
    found = scan([folder], only="an archive")
    if found.problems:
        return WriteResult(found.problems)
    machine_code = [Arch(arch.number, arch.suffix) for arch in archs]
    lacking, _ = check_coverage(found.images, machine_code, exact=False)
    if not (chosen := _choose_archives(found.images, archs)):
        return WriteResult(lacking)
    _log.debug("Embedding %d of the %d archives in %s.", len(chosen), len(found.images), folder)
    symbols: dict[str, GpuImage] = {}
    for image in chosen:
        symbol = cpp.symbol_for(prefix, posixpath.basename(image.path).removesuffix(ARCHIVE_SUFFIX))
        if (first := symbols.setdefault(symbol, image)) is not image:
            raise InputError(f"{first.path} and {image.path} would both be {quoted(symbol)}. Rename one of them.")
    with locked_folder(out):
        arrays = [_extract(symbol, Path(image.path), out) for symbol, image in symbols.items()]
        header = cpp.header(arrays, namespace, [*archs, *(image.arch for image in chosen)])
        write_atomically(out / "cubins.h", header.encode())
        write_atomically(out / "cubins.cpp", cpp.source(arrays, namespace).encode())
        for stale in set(out.glob(f"embedded-{'[0-9a-f]' * 32}.bin")) - {out / array.file for array in arrays}:
            stale.unlink()
    return WriteResult([], found.warnings + lacking, list(symbols))


def _choose_archives(images: Sequence[GpuImage], archs: Sequence[Arch]) -> list[GpuImage]:
    """Picks the archives to embed.

    Archives whose names differ only in the architecture are builds of the same kernels. For each architecture in
    `archs`, this picks the newest of them that run on it.
    """
    closest: dict[tuple[str, Arch], list[GpuImage]] = {}
    for image in sorted(images, key=lambda image: -image.arch.number):
        for arch in archs:
            if runs_on(image.arch, arch):
                best = closest.setdefault((without_arch(image.path), arch), [])
                if not best or best[0].arch.number == image.arch.number:
                    best.append(image)
    paths = {image.path for best in closest.values() for image in best}
    return [image for image in images if image.path in paths]


def _extract(symbol: str, archive: Path, out: Path) -> cpp.EmbeddedCubin:
    cubin = unpack_archive(archive.read_bytes(), archive.name)
    # The file is named after its content. So cubins.cpp changes whenever a cubin does, and the assembler cannot pick up
    # an old file of the same name.
    file = f"embedded-{manifest.sha256_of(cubin)[:32]}.bin"
    write_atomically(out / file, cubin)
    return cpp.EmbeddedCubin(symbol, file, len(cubin))


def _require_folder(path: Path) -> None:
    if file := next((each for each in (path, *path.parents) if each.exists() and not each.is_dir()), None):
        raise InputError(f"{file} is a file. Name a folder.")
