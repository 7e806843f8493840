import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from ci_bot.binaries.archive import pack_archive
from ci_bot.binaries.manifest import parse_manifest
from ci_bot.binaries.writing import embed, pack
from ci_bot.errors import InputError
from ci_bot.model.archlist import parse_arch_list
from tests.binaries.samples import LFS_POINTER, TWO_KERNELS, compiled
from tests.support.project import ROOT

WRITE_THE_ARRAY = """
#include <cstdint>
#include <cstdio>
#include "cubins.h"
#if defined(EXCLUDE_SM_80) || !defined(EXCLUDE_SM_90) || !defined(EXCLUDE_SM_120)
#error the macros are wrong
#endif
using namespace my::lib;
int main() {
  std::fwrite(k_sm_80_cubin, 1, k_sm_80_cubin_len, stdout);
#ifndef FROM_OUTSIDE
  if (std::uintptr_t(k_sm_80_cubin_end) - std::uintptr_t(k_sm_80_cubin) != k_sm_80_cubin_len) return 2;
#endif
  return std::uintptr_t(k_sm_80_cubin) % 64 != 0 || std::uintptr_t(_2d_fft_v2_cubin) % 64 != 0;
}
"""
WRITE_WHAT_IS_THERE = """
#include <cstdio>
#include "cubins.h"
int main() {
#ifndef EXCLUDE_SM_80
  std::fwrite(kernels::k_sm_80_cubin, 1, kernels::k_sm_80_cubin_len, stdout);
#endif
#ifndef EXCLUDE_SM_90
  std::fwrite(kernels::k_sm_90a_cubin, 1, kernels::k_sm_90a_cubin_len, stdout);
#endif
}
"""


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def archives(**cubins):
    return {f"cubin/{stem}.cubin.tar.zst": pack_archive(f"{stem}.cubin", cubin) for stem, cubin in cubins.items()}


def embed_for(archs, namespace="k", prefix=""):
    return embed(Path("cubin"), parse_arch_list(archs), namespace, prefix, Path("out"))


def contents(path):
    return {file.name: file.read_bytes() for file in Path(path).iterdir()}


def test_pack_gives_archives_and_a_manifest_that_verify_holds_them_to(folder):
    folder.write({"a_sm_80.cubin": compiled("sm_80"), "more/b.cubin": compiled("sm_90a"), "more/b.ptx": b""})
    done = folder.run("pack", "a_sm_80.cubin", "more", "--out", "cubin", "--json")
    assert done.json["archives"] == ["a_sm_80.cubin.tar.zst", "b.cubin.tar.zst"]
    assert folder.run("verify", "cubin", "--archs", "8.0;9.0a", "--exact").status == 0

    folder.write(archives(b=compiled("sm_90a", TWO_KERNELS)))
    assert "b.cubin.tar.zst: does not have the checksum" in folder.run("verify", "cubin").stdout


def test_packing_in_steps_gives_the_same_folder_as_at_once(folder):
    folder.write({"a.cubin": compiled("sm_80"), "b.cubin": compiled("sm_90"), "c.cubin": compiled("sm_75")})
    pack([Path("a.cubin"), Path("b.cubin")], Path("once"))
    pack([Path("c.cubin"), Path("b.cubin")], Path("steps"))
    Path("steps/c.cubin.tar.zst").unlink()
    os.utime("a.cubin", (1, 1))
    Path("a.cubin").chmod(0o700)
    pack([Path("a.cubin")], Path("steps"))
    assert contents("steps") == contents("once")
    assert len(parse_manifest(contents("once")["manifest.json"]).files) == 2


def test_pack_writes_nothing_if_a_cubin_is_bad(folder):
    folder.write({"a.cubin": compiled("sm_80"), "b_sm_90.cubin": compiled("sm_80"), "c.cubin": b""})
    done = folder.run("pack", ".", "--out", "cubin", "--json")
    assert (done.status, [problem["path"] for problem in done.json["problems"]]) == (1, ["b_sm_90.cubin", "c.cubin"])
    assert not Path("cubin").exists()


@pytest.mark.parametrize(
    ("paths", "out", "cause"),
    [
        (["a/k.cubin", "b/k.cubin"], "out", "would both become k.cubin.tar.zst"),
        (["web/manifest.json"], "out", r"takes files called \*.cubin"),
        (["a/k.cubin"], "b/k.cubin/out", "b/k.cubin is a file"),
        (["a/k.cubin"], "web", "not a manifest of ci-bot"),
    ],
)
def test_pack_refuses(paths, out, cause, folder):
    folder.write({"a/k.cubin": compiled("sm_80"), "b/k.cubin": compiled("sm_90"), "web/manifest.json": b"{}"})
    with pytest.raises(InputError, match=cause):
        pack(list(map(Path, paths)), Path(out))
    assert contents("web") == {"manifest.json": b"{}"}


@pytest.mark.parametrize("as_shared_library", [False, True])
def test_what_is_embedded_compiles_links_and_runs(as_shared_library, folder):
    cubins = {"k_sm_80": compiled("sm_80"), "k_sm_90": compiled("sm_90"), '2d-fft"v2': compiled("sm_80", TWO_KERNELS)}
    folder.write({**archives(**cubins), "main.cpp": WRITE_THE_ARRAY})
    done = folder.run("embed", "cubin", "--archs", "8.0", "--namespace", "my::lib", "--out", "out", "--json")
    assert done.json["symbols"] == ["_2d_fft_v2_cubin", "k_sm_80_cubin"]

    compiler = ["g++", "-std=c++11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wl,--fatal-warnings"]
    run(*compiler, *(["-shared", "-fPIC"] if as_shared_library else ["-c"]), "out/cubins.cpp", "-Wa,-Iout", "-o", "lib")
    link = [*compiler, "main.cpp", "-Iout", "./lib", "-o", "app"]
    if as_shared_library:
        assert b"k_sm_80_cubin_end" in subprocess.run(link, capture_output=True, check=False).stderr
        link.append("-DFROM_OUTSIDE")
    run(*link)
    assert run("./app") == compiled("sm_80")
    assert b" R my::lib::k_sm_80_cubin\n" in run("nm", "--demangle", "lib")


@pytest.mark.parametrize(
    ("archs", "stems"),
    [
        ("8.0", "a_sm_80 b_sm_80"),
        ("8.6+PTX", "a_sm_86 b_sm_80"),
        ("8.0;8.9", "a_sm_80 a_sm_86 b_sm_80"),
        ("10.3", "a_sm_103a b_sm_100f"),
    ],
)
def test_each_kernel_s_closest_archive_is_embedded(archs, stems, folder):
    everything = ["a_sm_80", "a_sm_86", "a_sm_100f", "a_sm_103a", "b_sm_80", "b_sm_100f", "c_sm_100a"]
    folder.write(archives(**{stem: compiled(stem[2:]) for stem in everything}))
    written = embed_for(archs, prefix="my_")
    assert (written.names, written.warnings) == ([f"my_{stem}_cubin" for stem in stems.split()], [])
    assert not any(
        f"EXCLUDE_SM_{stem[5:].rstrip('af')}\n" in Path("out/cubins.h").read_text() for stem in stems.split()
    )


def test_an_entry_without_an_archive_is_a_warning_and_nothing_to_embed_a_problem(folder):
    folder.write(archives(k=compiled("sm_80")))
    assert "runs on 9.0" in str(*embed_for("8.0;9.0").warnings)
    assert "runs on 9.0" in str(*embed_for("9.0").problems)


def test_embedding_again_leaves_nothing_stale_and_a_bad_archive_changes_nothing(folder):
    for source in ("", TWO_KERNELS):
        folder.write(archives(k=compiled("sm_80", source)))
        embed_for("8.0")
    before = contents("out")
    assert [content for name, content in before.items() if name.endswith(".bin")] == [compiled("sm_80", TWO_KERNELS)]

    folder.write({"cubin/new_sm_90.cubin.tar.zst": LFS_POINTER})
    assert "git lfs pull" in str(*embed_for("8.0").problems)
    assert contents("out") == before


@pytest.mark.parametrize(
    ("namespace", "prefix", "cause"),
    [
        *((namespace, "", "--namespace") for namespace in ("", "a::", "a b", "1a", "a::int", "std", 'a{}#include "b"')),
        ("k", "a-b", "--prefix"),
        ("k", "", 'would both be "a_b_cubin"'),
    ],
)
def test_embed_refuses_what_would_not_compile(namespace, prefix, cause, folder):
    folder.write(archives(**{"a-b": compiled("sm_80"), "a.b": compiled("sm_80")}))
    with pytest.raises(InputError, match=cause):
        embed_for("8.0", namespace, prefix)


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_the_documented_cmake_recipe_follows_every_change(folder, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    recipe = re.search(r"```cmake\n(.*?)```", (ROOT / "docs/binaries.md").read_text(), re.DOTALL)[1]
    sm_80, sm_90a, edited = compiled("sm_80"), compiled("sm_90a"), compiled("sm_80", TWO_KERNELS)
    folder.write(
        {"CMakeLists.txt": recipe, "main.cpp": WRITE_WHAT_IS_THERE, **archives(k_sm_80=sm_80, k_sm_90a=sm_90a)}
    )

    def build_and_run(*settings):
        if settings:
            run("cmake", "-S", ".", "-B", "with space", *settings)
        run("cmake", "--build", "with space")
        return run("with space/app")

    assert build_and_run("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON") == sm_80 + sm_90a
    folder.write(archives(k_sm_80=edited, added=sm_80))
    assert build_and_run() == edited + sm_90a
    assert "added_cubin" in Path("with space/generated/cubins.h").read_text()
    Path("cubin/added.cubin.tar.zst").unlink()
    assert build_and_run() == edited + sm_90a
    assert "added_cubin" not in Path("with space/generated/cubins.h").read_text()
    assert build_and_run("-DTORCH_CUDA_ARCH_LIST=9.0a") == sm_90a
