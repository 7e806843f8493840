"""Coverage-guided fuzzing of the readers: anything but a result or a BadBinary is a finding.

    pip install atheris
    python -m tests.binaries.fuzz cubin|fatbin|archive CORPUS -max_total_time=600 -timeout=10 -rss_limit_mb=2048

Seed CORPUS with small cubins; with fatbins, objects and static libraries; or with archives and plain tar files.
"""

import sys
from contextlib import suppress

import atheris
import zstandard

with atheris.instrument_imports(include=["ci_bot", "tarfile"]):
    from ci_bot.binaries.archive import ZSTD_MAGIC, unpack_archive
    from ci_bot.binaries.byte_range import ByteRange
    from ci_bot.binaries.cubin import read_cubin
    from ci_bot.binaries.formats import read_fatbins
    from ci_bot.binaries.limits import BadBinary


def cubin(data):
    read_cubin(data, "k.cubin")


def fatbin(data):
    list(read_fatbins(ByteRange.of_bytes(data), "k.so", range(len(data))))


def archive(data):
    unpack_archive(data if data.startswith(ZSTD_MAGIC) else zstandard.compress(_with_checksums(data)), "k.cubin")


def _with_checksums(tar):
    """A mutated header would otherwise never get past its checksum."""
    blocks = [tar[start : start + 512] for start in range(0, len(tar), 512)]
    return b"".join(
        block[:148] + b"%06o\0 " % (sum(block[:148] + block[156:]) + 256) + block[156:]
        if block[257:262] == b"ustar"
        else block
        for block in blocks
    )


def main():
    read = {"cubin": cubin, "fatbin": fatbin, "archive": archive}[sys.argv.pop(1)]

    def one_input(data):
        with suppress(BadBinary):
            read(data)

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
