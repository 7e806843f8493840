"""Each bad file is one problem, with its name and its cause, and the good file beside it is still read."""

import errno
import json
import os
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from ci_bot.binaries import manifest
from ci_bot.binaries.archive import pack_archive
from ci_bot.binaries.scan import scan
from tests.binaries.samples import LFS_POINTER, archive, compiled, fatbin, member, patched, shared_library, wheel
from tests.support.project import CI_BOT

ARCHIVE = "k.cubin.tar.zst"
GIB = 1 << 30


def cubin():
    return compiled("sm_80")


def only_problem(folder, files):
    folder.write({"good.cubin": compiled("sm_75"), **files})
    result = scan([Path()])
    assert [image.path for image in result.images] == ["good.cubin"]
    (problem,) = result.problems
    return str(problem)


def zip_entry(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def listing(*entries):
    return manifest.dump_manifest(manifest.Manifest(entries))


GOOD_FILES = {
    ARCHIVE: lambda: pack_archive("k.cubin", cubin()),
    "k.cubin": cubin,
    "k.ptx": lambda: compiled("compute_80").rstrip(b"\0\n"),
    "k.fatbin": fatbin,
    "libk.so.1": shared_library,
    "k-1.0.whl": lambda: wheel({"k.cubin": cubin()}),
}


@pytest.mark.parametrize("name", GOOD_FILES)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        pytest.param(lambda data: b"", "is empty", id="empty"),
        pytest.param(lambda data: LFS_POINTER, "Run `git lfs pull`", id="LFS"),
        pytest.param(lambda data: LFS_POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer", id="LFS with CRLF"),
        pytest.param(lambda data: data[:-1], "again", id="last byte cut"),
        pytest.param(lambda data: data[: len(data) * 3 // 4], "again", id="a quarter cut"),
        pytest.param(lambda data: data[:5], "again", id="five bytes left"),
        pytest.param(lambda data: bytes(len(data)), "again", id="zeroed"),
        pytest.param(lambda data: b"<html>404</html>", "again", id="an error page"),
    ],
)
def test_a_damaged_file_of_any_format(name, damage, cause, folder):
    problem = only_problem(folder, {name: damage(GOOD_FILES[name]())})
    assert problem.startswith(f"{name}: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("k.cubin", lambda: compiled("compute_80"), "is PTX, and its name says a cubin"),
        ("k.cubin", shared_library, "is a library or object, and its name says a cubin"),
        (ARCHIVE, cubin, "is a cubin, and its name says an archive"),
        ("k_sm90.cubin", cubin, "holds sm_80 code, and its name says sm_90"),
        ("k_compute_90.ptx", lambda: compiled("compute_80"), "holds compute_80 code"),
        (ARCHIVE, archive, "empty archive"),
        (ARCHIVE, lambda: zstandard.compress(cubin()), "holds no tar file"),
        (ARCHIVE, lambda: archive(member("other.cubin", cubin())), 'should hold "k.cubin"'),
        (ARCHIVE, lambda: archive(member("sub/k.cubin", cubin())), 'holds "sub/k.cubin"'),
        (ARCHIVE, lambda: archive(member("../k.cubin", cubin())), "outside"),
        (ARCHIVE, lambda: archive(member("/k.cubin", cubin())), "outside"),
        (ARCHIVE, lambda: archive(member("k.cubin", type=tarfile.SYMTYPE, linkname="good.cubin")), "a link"),
        (ARCHIVE, lambda: archive(member("k.cubin", type=tarfile.LNKTYPE, linkname="good.cubin")), "a link"),
        (ARCHIVE, lambda: archive(member("k.cubin", type=tarfile.FIFOTYPE)), "not a plain file"),
        (ARCHIVE, lambda: archive(member("k.cubin", cubin()), member("README")), 'and "README"'),
        (ARCHIVE, lambda: archive(member("k.cubin", cubin()), bytes(1024), member("hidden")), "data follows"),
        (ARCHIVE, lambda: archive(member("k.cubin", cubin())) + b"trailing", "damaged"),
        (ARCHIVE, lambda: archive(member("k.cubin")), "holds an empty file"),
        (ARCHIVE, lambda: archive(member("k.cubin", LFS_POINTER)), "holds a Git LFS pointer"),
        (ARCHIVE, lambda: archive(member("k.cubin", compiled("compute_80"))), "holds PTX"),
        (ARCHIVE, lambda: archive(member("k.cubin", cubin()[:-8])), "cut off"),
        (ARCHIVE, lambda: archive(member("x", b"1" * 500_000, type=tarfile.XHDTYPE) * 100), "too many tar headers"),
        ("k.fatbin", lambda: patched(fatbin(), 16 + 4, bytes(12)), "a header of 0 bytes"),
        ("k.fatbin", lambda: patched(fatbin(), 16 + 28, b"\x56"), "entry for sm_86 holds sm_80"),
        ("k.fatbin", lambda: patched(fatbin("speed"), 16 + 56, b"\x01\x00"), "LZ4"),
        ("k.fatbin", lambda: patched(fatbin("size"), 16 + 56, b"\x01\x00"), "more than it states"),
        ("k.fatbin", lambda: fatbin() + b"sixteen more bytes", "no fatbin at byte"),
        ("libk.a", lambda: b"!<arch>\n" + b"k.o/".ljust(48) + b"-60".ljust(10) + b"`\n", "no member at byte 8"),
        ("manifest.json", lambda: listing()[:-5], "not JSON"),
        ("manifest.json", lambda: b"[" * 100_000, "not JSON"),
        ("manifest.json", lambda: listing().replace(b'"version": 1', b'"version": 2'), "Upgrade"),
        ("manifest.json", lambda: listing().replace(b"[]", b"[7]"), '"path" is missing'),
        ("manifest.json", lambda: listing(manifest.ManifestEntry("../k.cubin", "0" * 64, 1)), "outside"),
        ("checksums.txt", lambda: b"0" * 64 + b"  /k.cubin\n", "outside"),
        ("checksums.txt", lambda: b"\n" + b"0" * 32 + b"  good.cubin\n", "line 2"),
    ],
)
def test_a_file_that_is_not_what_it_should_be(name, make, cause, folder):
    problem = only_problem(folder, {name: make()})
    assert problem.startswith(f"{name}: ")
    assert cause in problem
    assert sorted(path.name for path in folder.root.iterdir()) == sorted(["good.cubin", name])


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("make", "start"),
    [
        (lambda: wheel({"../k.cubin": cubin()}), "k.whl/../k.cubin: lies outside"),
        (lambda: wheel({zip_entry("k.so", external_attr=0o120777 << 16): b"k.so.1"}), "k.whl/k.so: is a link"),
        (lambda: wheel({zip_entry("k.so", compress_type=zipfile.ZIP_BZIP2): b"k"}), "k.whl/k.so: is compressed by"),
        (lambda: wheel({"k.cubin": cubin(), zip_entry("k.cubin"): cubin()}), "k.whl/k.cubin: is in the wheel twice"),
        (lambda: wheel({"k.cubin": LFS_POINTER}), "k.whl/k.cubin: is a Git LFS pointer"),
        (lambda: patched(wheel({zip_entry("k.cubin"): cubin()}), 1500, b"flip"), "k.whl/k.cubin: is damaged"),
        (lambda: wheel({"a/checksums.txt": "0" * 64 + "  k.cubin"}), "k.whl/a/k.cubin: is listed in checksums.txt"),
    ],
)
def test_a_bad_member_of_a_wheel(make, start, folder):
    assert only_problem(folder, {"k.whl": make()}).startswith(start)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: pack_archive("k.cubin", compiled("sm_86")), "does not have the checksum that"),
        (lambda: LFS_POINTER, "is a Git LFS pointer"),
        (lambda: None, "is absent"),
    ],
)
def test_a_file_that_two_lists_disagree_with_is_one_problem(content, cause, folder):
    entry = manifest.archive_entry(ARCHIVE, packed := pack_archive("k.cubin", cubin()), cubin())
    folder.write({ARCHIVE: packed, "manifest.json": listing(entry), "checksums.txt": f"{entry.sha256}  {ARCHIVE}"})
    problem = only_problem(folder, {ARCHIVE: content()})
    assert problem.startswith(f"{ARCHIVE}: ")
    assert cause in problem


def test_an_archive_that_was_packed_again_is_a_warning(folder):
    entry = manifest.archive_entry(ARCHIVE, pack_archive("k.cubin", cubin()), cubin())
    folder.write({ARCHIVE: archive(member("k.cubin", cubin(), uid=1000)), "manifest.json": listing(entry)})
    result = scan([Path()])
    assert (result.problems, [warning.path for warning in result.warnings]) == ([], [ARCHIVE])


def test_another_program_s_manifest_vouches_for_no_archive(folder):
    folder.write({ARCHIVE: pack_archive("k.cubin", cubin()), "manifest.json": b"{}"})
    assert [problem.path for problem in scan([Path()]).problems] == ["manifest.json"]


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: Path(path).symlink_to("gone"), lambda path: Path(path).symlink_to(path)]
)
def test_what_is_no_plain_file_is_never_opened(make, folder):
    make("k.cubin")
    make("other")
    assert only_problem(folder, {}).startswith("k.cubin: is not a plain file")


def test_a_folder_that_cannot_be_read_is_a_problem(folder, monkeypatch):
    # Permissions would not stop root, who may be running this test.
    def scandir(path, real=os.scandir):
        if Path(str(path)).name == "closed":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert only_problem(folder, {"a/closed/k.cubin": cubin()}).startswith("a/closed: cannot be read: Permission denied")
    assert str(*scan([Path("a/closed")]).problems).startswith("a/closed: cannot be read")


def test_a_named_file_must_be_a_cuda_binary_unless_a_pattern_found_it(folder):
    folder.write({"out/good.cubin": cubin(), "out/notes.txt": b"notes"})
    paths = [Path("good.cubin"), Path("notes.txt")]
    assert "notes.txt: is not a CUDA binary" in str(*scan(paths, root=Path("out")).problems)
    assert scan(paths, root=Path("out"), pass_over_others=True).problems == []


def test_a_file_s_name_starts_no_line_of_the_output(folder):
    done = folder.write({"a\n::error::b\x1b[2J.cubin": b""}).run("verify", ".")
    assert done.stdout.startswith("problem: a ::error::b?[2J.cubin: is empty.")


def test_what_unpacks_past_the_limit_is_refused_under_a_memory_cap(folder):
    zeros = zstandard.compress(bytes(GIB // 16)) * 64
    entry = struct.pack("<H2xIQI8xI8xQ8xQ", 2, 64, len(zeros), len(zeros), 80, 0x8000, GIB // 4)
    small_wheel = wheel({"k.so": b"\x7fELF" + bytes(20_000)})
    bombs = {
        "stated.cubin.tar.zst": zstandard.compress(member("stated.cubin", size=4 * GIB)) + zeros,
        "padded.cubin.tar.zst": archive(member("padded.cubin", cubin())) + zeros,
        "stated.fatbin": patched(fatbin(), 16 + 56, struct.pack("<Q", 4 * GIB)),
        "lying.fatbin": struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64 + len(zeros)) + entry + zeros,
        "k.whl": patched(small_wheel, small_wheel.rindex(b"PK\x01\x02") + 24, struct.pack("<I", 3 * GIB)),
    }
    folder.write({"good.cubin": cubin(), **bombs})
    with Path("sparse.cubin").open("wb") as sparse:
        sparse.write(cubin())
        sparse.truncate(4 * GIB)
    capped = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *CI_BOT, "verify", ".", "--json"]
    report = json.loads(subprocess.run(capped, capture_output=True, check=False).stdout)

    messages = {problem["path"].removesuffix("/k.so"): problem["message"] for problem in report["problems"]}
    assert "more than it states" in messages.pop("lying.fatbin")
    assert {path for path in messages if "limit of 512 MiB" in messages[path]} == {*bombs, "sparse.cubin"} - {
        "lying.fatbin"
    }
    assert [image["path"] for image in report["images"]] == ["good.cubin"]
