"""From the paths that were asked for to the files to read, and the checksums that each should have."""

import os
import posixpath
import shutil
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from ci_bot.binaries import manifest
from ci_bot.binaries.archive import ARCHIVE_SUFFIX
from ci_bot.binaries.formats import HEAD_BYTES, identify, refuse_placeholder
from ci_bot.binaries.limits import MAX_TABLE_BYTES, MIB, BadBinary, check_expansion, check_size, reason
from ci_bot.binaries.names import Label, label_of
from ci_bot.binaries.wheel import Wheels, check_member
from ci_bot.errors import InputError

#: A larger member of a wheel is copied to a temporary file, where several processes can read it piece by piece.
MAX_MEMBER_IN_MEMORY = 16 * MIB


@dataclass
class File:
    #: As it is shown; a member of a wheel reads `x.whl/package/library.so`.
    path: str
    location: Path
    size: int
    member: zipfile.ZipInfo | None = None
    #: It was asked for by name, so it has to be a CUDA binary.
    required: bool = False
    #: Only its checksum is of interest.
    opaque: bool = False
    #: Each manifest or list of checksums that has it, by name, with what that says.
    listed: list[tuple[str, manifest.ManifestEntry]] = field(default_factory=list)


def _is_alias(location: Path) -> bool:
    """libx.so and libx.so.1 are only other names of the libx.so.1.2 beside them."""
    if label_of(location.name) != "a library or object" or not location.is_symlink():
        return False
    target = Path(os.path.realpath(location))
    return target.parent == location.parent.resolve() and target.is_file()


class Inventory:
    def __init__(self, scratch: Path, wheels: Wheels, only: Label | None) -> None:
        self.files: dict[str, File] = {}
        #: One for each path at most.
        self.problems: dict[str, str] = {}
        self._scratch = scratch
        self._wheels = wheels
        self._only = only

    def add(self, location: Path, path: str, *, required: bool) -> None:
        if not os.path.lexists(location):
            raise InputError(f"{path}: there is no such file or folder. Check the path, and that the build made it.")
        if location.is_dir():
            self._add_folder(location, path)
        else:
            self._add_file(location, path, required=required)

    def finish(self) -> None:
        """Reads the manifests and lists of checksums, once every file that they could name is known."""
        with_archives = {posixpath.dirname(path) for path in self.files if path.endswith(ARCHIVE_SUFFIX)}
        for file in list(self.files.values()):
            if posixpath.basename(file.path) in (manifest.MANIFEST, manifest.CHECKSUMS):
                file.opaque = True
                try:
                    self._hold_to(file)
                except manifest.ForeignManifest as error:
                    if file.required or posixpath.dirname(file.path) in with_archives:
                        self.problems[file.path] = str(error)
                except (BadBinary, OSError) as error:
                    self.problems[file.path] = reason(error)
        for file in self.files.values():
            if file.member and file.size > MAX_MEMBER_IN_MEMORY and file.path not in self.problems:
                try:
                    self._spill(file, file.member)
                except BadBinary as error:
                    self.problems[file.path] = str(error)

    def _add_folder(self, top: Path, shown: str) -> None:
        def show(location: str) -> str:
            return posixpath.normpath(posixpath.join(shown, location.removeprefix(str(top)).lstrip("/")))

        def refuse(error: OSError) -> None:
            self.problems[show(error.filename)] = reason(error)

        for folder, folders, names in os.walk(top, onerror=refuse):
            folders[:] = sorted(name for name in folders if name != ".git")
            prefix = show(folder)
            for name in sorted(names):
                location = Path(folder, name)
                if not _is_alias(location):
                    self._add_file(location, name if prefix == "." else posixpath.join(prefix, name), required=False)

    def _add_file(self, location: Path, path: str, *, required: bool) -> None:
        if path in self.files:
            return
        label = label_of(path)
        try:
            if not location.is_file():
                if required or label:
                    raise BadBinary("is not a plain file: a link to nothing, a pipe or a device. Put the file there.")
                return
            wanted = self._only in (None, label)
            is_wheel = wanted and (label == "a wheel" or (required and path.endswith(".zip")))
            opaque = is_wheel or not wanted
            self.files[path] = File(path, location, location.stat().st_size, required=required, opaque=opaque)
            if is_wheel:
                self._add_wheel(location, path)
        except (BadBinary, OSError) as error:
            self.problems[path] = reason(error)

    def _add_wheel(self, location: Path, shown: str) -> None:
        for member in self._wheels.members(location):
            path = f"{shown}/{posixpath.normpath(member.filename)}"
            try:
                check_member(member)
                if path in self.files:
                    raise BadBinary("is in the wheel twice. Build the wheel again from a clean folder.")
                self.files[path] = File(path, location, member.file_size, member)
            except BadBinary as error:
                self.problems[path] = str(error)

    def _hold_to(self, listing: File) -> None:
        folder, name = posixpath.split(listing.path)
        content = self._content(listing)
        refuse_placeholder(content, "a list of files")
        parse = manifest.parse_manifest if name == manifest.MANIFEST else manifest.parse_checksums
        for entry in parse(content).files:
            if manifest.lies_outside(entry.path):
                self.problems.setdefault(listing.path, manifest.outside(entry))
                continue
            path = posixpath.normpath(posixpath.join(folder, entry.path))
            if path not in self.files and not listing.member:
                location = listing.location.parent / entry.path
                if os.path.lexists(location):
                    self._add_file(location, path, required=False)
            if path in self.files:
                self.files[path].listed.append((name, entry))
            else:
                self.problems.setdefault(path, manifest.absent(name))

    def _content(self, listing: File) -> bytes:
        check_size(listing.size, MAX_TABLE_BYTES, "the list")
        if not listing.member:
            return listing.location.read_bytes()
        with self._wheels.open(listing.location, listing.member) as stream:
            return stream.read(listing.size)

    def _spill(self, file: File, member: zipfile.ZipInfo) -> None:
        with self._wheels.open(file.location, member) as stream:
            head = stream.read(HEAD_BYTES)
            if not file.listed and not identify(head, file.path):
                return
            check_expansion(member.file_size, member.compress_size)
            copy = self._scratch / str(id(file))
            with copy.open("wb") as out:
                out.write(head)
                shutil.copyfileobj(stream, out)
        file.location, file.member = copy, None
