"""Writes the files of one cubin (its archive, its PTX and its dumps), and checks the code in them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_bot.binaries.archive import SUFFIX, unpack_archive
from ci_bot.binaries.cubin import read_cubin
from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import ManifestEntry, archive_entry, sha256_of
from ci_bot.binaries.ptx import read_ptx
from ci_bot.compile.cache_lookup import PackedCubin
from ci_bot.compile.diagnostics import ptxas_report, spill_bytes
from ci_bot.compile.slot import CompileSlot, StopCondition
from ci_bot.errors import BotError, quoted
from ci_bot.matrix.units import CompileUnit
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage
from ci_bot.model.job import BuildOptions


class UnusableCubin(BotError):
    """The compiler exited with 0, but its output cannot be used: for example, the cubin has no kernels."""


@dataclass
class CubinFiles:
    """The files of one cubin in the job's output folder. If a `with` block on it raises, the files are removed."""

    folder: Path
    unit: CompileUnit
    arch: Arch
    images: list[GpuImage] = field(default_factory=list)
    entries: list[ManifestEntry] = field(default_factory=list)
    _written: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.unit.stem}_{self.arch.sm}"

    @property
    def cubin_name(self) -> str:
        return f"{self.name}.cubin"

    def write(self, packed: PackedCubin, options: BuildOptions) -> bytes:
        """Writes the files and returns the cubin. The checks run on bytes that are read back from the files."""
        archive = self.cubin_name + SUFFIX
        stored = self._write(archive, packed.archive)
        try:
            cubin = unpack_archive(stored, self.cubin_name)
            image = self._checked(read_cubin(cubin, archive))
            spills = spill_bytes(packed.log)
            kernels = tuple(replace(kernel, spill_bytes=spills.get(kernel.name)) for kernel in image.kernels)
            self.images.append(replace(image, kernels=kernels))
            self.entries.append(archive_entry(archive, stored, cubin, self.unit.source))
            if self.arch.ptx or "ptx" in options.dump:
                self._write_ptx(packed.ptx)
        except BadBinary as error:
            raise UnusableCubin(f"what the compiler wrote {error}") from None
        if "cubin" in options.dump:
            self._write(self.cubin_name, cubin)
        if "ptxas_verbose" in options.dump:
            self._write(f"{self.name}.ptxas.txt", ptxas_report(packed.log).encode())
        return cubin

    def _write_ptx(self, ptx: bytes) -> None:
        name = f"{self.unit.stem}_{self.arch.compute}.ptx"
        ptx = self._write(name, ptx)
        if self.arch.ptx:
            self.images.append(self._checked(read_ptx(ptx, name)))
            self.entries.append(ManifestEntry(name, sha256_of(ptx), len(ptx), source=self.unit.source))

    def disassemble(self, cubin: bytes, nvdisasm: Path, slot: CompileSlot, stop_when: StopCondition) -> None:
        sass = self.folder / f"{self.name}.sass"
        self._written.append(sass.name)
        with slot.folder() as scratch:
            (scratch / "in.cubin").write_bytes(cubin)
            # The shell sends the output straight to the file, because it can be longer than a slot keeps of a log.
            command = ["/bin/sh", "-c", '"$0" --print-code --print-line-info in.cubin >"$1"', str(nvdisasm)]
            finished = slot.run([*command, sass.absolute()], scratch, {}, stop_when)
        if finished.status:
            output = quoted(finished.output.decode(errors="replace").strip(), 300)
            raise UnusableCubin(f"nvdisasm cannot read the cubin: {output}. Install a newer one, or do not dump sass.")

    def _checked(self, image: GpuImage) -> GpuImage:
        """Returns the image, if it has kernels and is for the architecture that was asked for."""
        if image.arch.digits != self.arch.digits:
            raise UnusableCubin(
                f"{self.arch.sm} was asked for, and the compiler made {image.arch_name}. "
                "Remove the architecture from NVCC_APPEND_FLAGS, an options file or wherever else it is set."
            )
        if not image.kernels:
            raise UnusableCubin(
                f"the {self.arch.sm} cubin has no kernels. Name its template kernels in `instantiate`, as in "
                '"softmax<float>"; or leave the file out of `sources`, or this architecture out of `archs`.'
            )
        return image

    def _write(self, name: str, content: bytes) -> bytes:
        """Writes a file, and returns what reading it back gives."""
        self._written.append(name)
        with open(f"{self.folder}/{name}", "wb+", buffering=1 << 12) as file:  # noqa: PTH123 - a Path is slow to make
            size = file.write(content)
            file.flush()
            return os.pread(file.fileno(), size + 1, 0)

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: object, *_: object) -> None:
        for name in self._written if error else ():
            (self.folder / name).unlink(missing_ok=True)
