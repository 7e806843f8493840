"""A scan finds the images in good input."""

import hashlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from ci_bot.binaries.archive import pack_archive
from ci_bot.binaries.scan import scan
from ci_bot.model.arch import Arch
from tests.binaries.cuobjdump import cuobjdump_images
from tests.binaries.samples import TWO_KERNELS, compiled, fatbin, nvcc, shared_library, wheel
from tests.support.project import CI_BOT

FATBIN_ARCHS = ["compute_80", "sm_100f", "sm_80", "sm_90a"]
PROGRAM = TWO_KERNELS + "int main() {}"


def found(*paths):
    result = scan([Path(path) for path in paths])
    assert result.problems == []
    return sorted((image.path, image.arch_name) for image in result.images)


def as_cuobjdump_has_it(images):
    return [
        (image.arch_name, tuple(sorted((k.name, k.registers, k.shared_bytes, k.stack_bytes) for k in image.kernels)))
        for image in images
        if image.kind == "cubin"
    ]


@pytest.mark.parametrize(("mode", "flag"), [("none", 0), ("speed", 0x20), ("size", 0x80)])
def test_fatbins_raw_lz4_and_zstd(mode, flag, folder):
    content = fatbin(mode)
    assert content[16 + 41] == flag
    folder.write({"k.fatbin": content})
    images = scan([Path("k.fatbin")]).images
    assert sorted(image.arch_name for image in images) == FATBIN_ARCHS
    assert as_cuobjdump_has_it(images) == cuobjdump_images("k.fatbin")


@pytest.mark.parametrize(
    ("name", "flags"),
    [("k.o", ["-c"]), ("libk.a", ["-lib"]), ("program", []), ("linked_program", ["-rdc=true"])],
)
def test_host_binaries_read_as_cuobjdump_reads_them(name, flags, folder):
    folder.write({name: nvcc(*flags, "-arch=sm_80", source=PROGRAM)})
    images = scan([Path(name)]).images
    assert sum(len(image.kernels) for image in images if image.kind == "cubin") == 2
    assert as_cuobjdump_has_it(images) == cuobjdump_images(name)


def test_the_empty_cubin_that_linking_adds_is_no_code_for_its_architecture(folder):
    folder.write({"k.o": nvcc("-c", "-arch=sm_80", source=PROGRAM)})
    folder.write({"program": nvcc(str(folder.root / "k.o"), "-gencode=arch=compute_90,code=sm_90", source="")})
    assert ("program", "sm_90") in found("program")
    assert folder.run("verify", "program", "--archs", "9.0").status == 1
    assert folder.run("verify", "program", "--archs", "8.0+PTX", "--exact").status == 0


def test_an_archive_that_is_a_link_into_a_store_is_read(folder):
    folder.write({".git/annex/3f2a": pack_archive("k.cubin", compiled("sm_80"))})
    Path("k.cubin.tar.zst").symlink_to(".git/annex/3f2a")
    assert found(".") == [("k.cubin.tar.zst", "sm_80")]


def test_an_object_for_separate_compilation_and_its_lto_code(folder):
    folder.write({"k.o": nvcc("-dc", "-gencode=arch=compute_80,code=[sm_80,lto_80]")})
    assert found("k.o") == [("k.o", "sm_80")]


def test_a_folder_and_its_wheels_are_searched_and_other_files_passed_over(folder):
    others = {
        "README.md": b"# k",
        "empty": b"",
        "data.tar.zst": pack_archive("x", b"y"),
        "web/manifest.json": b"{}",
        "k.ptx.in": b".version 8.0\n.target @ARCH@\n",
    }
    folder.write({f"out/{name}": content for name, content in others.items()})
    folder.write(
        {
            "out/k-1.0.whl": wheel({"k/_C.so": shared_library(), "k/blob": compiled("sm_90"), **others}),
            "out/deep/k_sm_80.cubin.tar.zst": pack_archive("k_sm_80.cubin", compiled("sm_80")),
            "out/k_compute_80.ptx": compiled("compute_80"),
            "out/libk.so.1": shared_library(),
            "out/libscript.so": b"/* GNU ld script */\nGROUP ( libk.so.1 )\n",
            "out/.git/lfs/object": compiled("sm_75"),
        }
    )
    Path("out/libk.so").symlink_to("libk.so.1")
    Path("out/loop").symlink_to(".")
    assert found("out", "./out/libk.so.1") == [
        ("out/deep/k_sm_80.cubin.tar.zst", "sm_80"),
        ("out/k-1.0.whl/k/_C.so", "sm_80"),
        ("out/k-1.0.whl/k/blob", "sm_90"),
        ("out/k_compute_80.ptx", "compute_80"),
        ("out/libk.so.1", "sm_80"),
    ]


def test_a_folder_s_files_come_by_name_and_before_its_folders(folder):
    paths = ["b.cubin", "z.cubin", "a/z.cubin", "a/b/k.cubin", "a-b/k.cubin"]
    folder.write(dict.fromkeys(paths, compiled("sm_80")))
    Path("link.cubin").symlink_to("a")
    result = scan([Path()])
    assert ([image.path for image in result.images], result.problems) == (paths, [])


@pytest.mark.parametrize("beside_a_thread", [False, True])
def test_a_large_library_in_a_wheel_is_read_in_pieces_and_in_order(beside_a_thread, folder):
    large = (fatbin("none") + bytes(256 * 1024)) * 70
    listing = f"{hashlib.sha256(large).hexdigest()}  k.fatbin\n"
    folder.write({"k.whl": wheel({"k.fatbin": large, "checksums.txt": listing}), "k.fatbin": fatbin("none")})
    results = []
    work = threading.Thread(target=lambda: results.append(scan([Path("k.whl")])))
    if beside_a_thread:
        work.start()
        work.join()
    else:
        work.run()
    assert results[0].problems == []
    assert [(image.arch, image.kernels) for image in results[0].images] == 70 * [
        (image.arch, image.kernels) for image in scan([Path("k.fatbin")]).images
    ]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core starts no pool")
@pytest.mark.parametrize(
    "interrupt", [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)]
)
def test_an_interrupt_leaves_no_process_and_no_file(interrupt, folder):
    folder.write({"k.whl": wheel({"k.fatbin": fatbin("size") * 5000}), "tmp/kept": b""})
    options = {"env": {**os.environ, "TMPDIR": "tmp"}, "start_new_session": True, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CI_BOT, "verify", "k.whl"], **options) as process:
        while len(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.2)
        interrupt(process.pid)
        assert process.communicate()[1] == b"ci-bot: interrupted.\n"
    assert list(Path("tmp").iterdir()) == [Path("tmp/kept")]
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core starts no pool")
def test_the_readers_end_when_their_parent_is_killed(folder):
    folder.write({"k.fatbin": fatbin("size") * 5000, "tmp/kept": b""})
    options = {"env": {**os.environ, "TMPDIR": "tmp"}, "start_new_session": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([*CI_BOT, "verify", "k.fatbin"], **options) as process:
        while len(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        try:
            # The output ends only when every process that inherited it has.
            assert process.communicate(timeout=30)[0] == b""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise


def test_the_bytes_of_what_a_gpu_can_run_are_kept(folder):
    folder.write({"k.fatbin": fatbin()})
    loadable = {image.arch_name: code for image, code in scan([Path("k.fatbin")], keep_for=[Arch(90)]).loadable}
    assert set(loadable) == {"sm_90a", "compute_80"}
    assert loadable["sm_90a"].startswith(compiled("sm_90a", TWO_KERNELS))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# SHA-256\n\n" + text.replace("  ", " *./")).encode(),
        lambda text: f"SHA256 (k 1.cubin) = {text[:64].upper()}".encode(),
    ],
)
def test_checksums_as_people_save_them(save, folder):
    folder.write({"k 1.cubin": compiled("sm_80")})
    listing = subprocess.run(["sha256sum", "k 1.cubin"], capture_output=True, text=True, check=True).stdout
    folder.write({"checksums.txt": save(listing)})
    assert found(".") == [("k 1.cubin", "sm_80")]

    folder.write({"k 1.cubin": compiled("sm_90")})
    assert [problem.path for problem in scan([Path()]).problems] == ["k 1.cubin"]
