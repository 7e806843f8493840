import shutil
import subprocess

import pytest
import zstandard

from ci_bot.binaries.archive import pack_archive, unpack_archive
from ci_bot.binaries.limits import BadBinary
from tests.binaries.samples import archive, compiled, member, patched

NAMES = pytest.mark.parametrize("name", ["k_sm_80.cubin", "long_" * 40 + "sm_80.cubin", "größe 2.cubin"])


def run(*command):
    for tool in {command[0], "zstd" if command[0] == "tar" else command[0]}:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    subprocess.run(["env", "LC_ALL=C.UTF-8", *command], check=True)


@NAMES
@pytest.mark.parametrize("tool", [("tar", "--zstd", "-xf"), ("cmake", "-E", "tar", "xf")])
def test_other_tools_open_our_archives(name, tool, folder):
    folder.write({"packed": pack_archive(name, compiled("sm_80"))})
    run(*tool, "packed")
    assert {path.name for path in folder.root.iterdir()} == {"packed", name}
    assert (folder.root / name).read_bytes() == compiled("sm_80")


@NAMES
@pytest.mark.parametrize(
    "tool",
    [
        ("tar", "--zstd", "--format=gnu", "-cf", "packed"),
        ("tar", "--zstd", "--format=pax", "--transform=s,^,./,", "-cf", "packed"),
        ("cmake", "-E", "tar", "cf", "packed", "--zstd", "--mtime=1970-01-01UTC"),
    ],
)
def test_we_open_other_tools_archives(name, tool, folder):
    folder.write({name: compiled("sm_80")})
    run(*tool, name)
    assert unpack_archive((folder.root / "packed").read_bytes(), f"cubin/{name}.tar.zst") == compiled("sm_80")


def test_an_archive_says_nothing_of_its_maker():
    tar = zstandard.decompress(pack_archive("k.cubin", b"cubin"))
    assert tar == member("k.cubin", b"cubin", mode=0o644, uid=0, gid=0, uname="", gname="", mtime=0) + bytes(1024)


def test_several_frames_are_one_archive():
    tar = member("k.cubin", compiled("sm_80")) + bytes(1024)
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0pzst"
    frames = skippable + zstandard.compress(tar[:700]) + skippable + zstandard.compress(tar[700:])
    assert unpack_archive(frames, "k.cubin") == compiled("sm_80")


def test_a_cut_anywhere_is_found_without_a_checksum():
    data = archive(member("k.cubin", compiled("sm_80")))
    for size in range(len(data)):
        with pytest.raises(BadBinary):
            unpack_archive(data[:size], "k.cubin")


def test_no_flipped_bit_gives_another_cubin():
    data = pack_archive("k.cubin", compiled("sm_80"))
    outcomes = set()
    for offset, byte in enumerate(data):
        try:
            outcomes.add(unpack_archive(patched(data, offset, bytes([byte ^ 1 << offset % 8])), "k.cubin"))
        except BadBinary:
            outcomes.add("refused")
    assert outcomes - {compiled("sm_80")} == {"refused"}
