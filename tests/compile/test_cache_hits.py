"""The compile cache never gives a stale result, and misses no more often than it must."""

import os
import shutil

import pytest

from ci_bot.compile.toolkit import find_toolkit
from ci_bot.model.job import BuildOptions
from tests.compile.workshop import USES_VALUE, value
from tests.support.project import kernel

HIT, MISS = (0, 1), (1, 0)


def assert_rebuilt(workshop, before, **keys):
    after = workshop.build(**keys)
    assert after.counts == MISS
    assert after.contents != before.contents
    return after


def test_a_header_rebuilds_only_what_read_it(either):
    hopper_only = '#if __CUDA_ARCH__ >= 900\n#include "value.h"\n#else\n#define VALUE 0\n#endif\n'
    either.write({"a.cu": hopper_only + kernel(body="x[0] = VALUE;"), "inc/value.h": value(1)})
    first = either.build("8.0;9.0", include="inc")

    edited = either.write({"inc/value.h": value(2), "inc/unrelated.h": ""}).build("8.0;9.0", include="inc")

    assert (first.counts, edited.counts) == ((2, 0), (1, 1))
    assert edited.cubin("a_sm_90") != first.cubin("a_sm_90")
    undone = either.write({"inc/value.h": value(1)}).build("8.0;9.0", include="inc")
    assert (undone.counts, undone.contents) == ((0, 2), first.contents)


def test_new_bytes_of_the_same_length_with_an_older_time(nvrtc):
    first = nvrtc.write({"a.cu": kernel(body="x[0] = 1;")}).build()
    nvrtc.write({"a.cu": kernel(body="x[0] = 2;")})
    os.utime(nvrtc.root / "a.cu", (0, 0))
    assert_rebuilt(nvrtc, first)


@pytest.mark.parametrize(
    ("include", "found", "shadow"),
    [
        ('#include "value.h"', "late/value.h", "k/deep/value.h"),
        ("#define NAME(x) <sub/x.h>\n#include NAME(value)", "late/sub/value.h", "early/new/sub/value.h"),
        ('#include "../value.h"', "value.h", "k/value.h"),
        ("#include <vector_types.h>\n#ifndef VALUE\n#define VALUE 1\n#endif", "late/x", "late/vector_types.h"),
    ],
    ids=["beside the source", "by a macro, in a new folder", "through a parent folder", "before the toolkit's"],
)
def test_a_new_header_that_would_be_found_first(either, include, found, shadow):
    either.write({"k/deep/a.cu": f"{include}\n{kernel(body='x[0] = VALUE;')}", "late/keep": "", found: value(1)})
    keys = {"include": ["early/new", "late"]}
    first = either.build(**keys)
    original = "#include_next <vector_types.h>\n" if "vector" in shadow and either.compiler == "nvcc" else ""
    assert_rebuilt(either.write({shadow: original + value(2)}), first, **keys)


@pytest.mark.parametrize(
    "test",
    ['__has_include("extra.h")', "MY_HAS_INCLUDE(<extra.h>)", "__has_include(NAME)", "ANY(NAME)", "FROM_A_FLAG"],
)
def test_a_header_that_is_only_tested_for(nvrtc, test):
    macros = "#define MY_HAS_INCLUDE(x) __has_include(x)\n#define NAME <extra.h>\n"
    macros += "#define ANY(x) __has_include(x)\n" * ("ANY" in test)
    nvrtc.write({"a.cu": macros + kernel(body=f"\n#if {test}\nx[0] = 1;\n#endif"), "inc/keep": ""})
    keys = {"include": "inc", "flags": ["-DFROM_A_FLAG=__has_include(<extra.h>)"] * ("FLAG" in test)}
    first = nvrtc.build(**keys)
    assert_rebuilt(nvrtc.write({"inc/extra.h": ""}), first, **keys)


def test_a_copy_that_pragma_once_passed_over(nvcc):
    guarded = "#pragma once\n#undef VALUE\n" + value(1)
    nvcc.write({"a.cu": '#include "copy.h"\n' + USES_VALUE, "copy.h": guarded, "value.h": guarded})
    for name in ("copy.h", "value.h"):
        os.utime(nvcc.root / name, (0, 0))
    first = nvcc.build()
    assert_rebuilt(nvcc.write({"value.h": "#undef VALUE\n" + value(2)}), first)


def test_a_link_that_leads_elsewhere(nvrtc):
    (nvrtc.root / "inc").symlink_to("one")
    first = nvrtc.write({"a.cu": USES_VALUE, "one/value.h": value(1), "two/value.h": value(2)}).build(include="inc")
    (nvrtc.root / "inc").unlink()
    (nvrtc.root / "inc").symlink_to("two")
    assert_rebuilt(nvrtc, first, include="inc")


def test_a_system_folder_whose_link_leads_elsewhere(nvcc):
    link = nvcc.base / "the-current-release"
    keys = {"flags": ["-isystem", str(link)]}
    link.symlink_to("v1")
    first = nvcc.write({"a.cu": USES_VALUE, "../v1/value.h": value(1), "../v2/value.h": value(2)}).build(**keys)
    link.unlink()
    link.symlink_to("v2")
    assert_rebuilt(nvcc, first, **keys)


def test_a_source_that_tells_the_time_is_never_cached(nvrtc):
    nvrtc.write({"a.cu": kernel(body="x[0] = __TIME__[7];"), "b.cu": "// Not __TIME__.\n" + kernel()}).build()
    again = nvrtc.build()
    assert (again.counts, again.notes) == ((1, 1), ("Not cached: a.cu uses the date or the time.",))


@pytest.mark.parametrize("header", ["value.h", "k/value.h"], ids=["edited", "shadowed"])
def test_a_header_written_during_its_compile(nvcc, header):
    change = f"mkdir $0.once && echo '#define VALUE 2' > {header}"
    host = nvcc.script("gcc", f'gcc "$@" || exit\ncase "$*" in *k/a.cu*) {change};; esac\nexit 0')
    keys = {"env": {"NVCC_CCBIN": host}, "include": "."}

    first = nvcc.write({"k/a.cu": USES_VALUE, "value.h": value(1)}).build(**keys)

    assert first.counts == MISS
    assert_rebuilt(nvcc, first, **keys)


def test_a_header_that_is_tested_for_and_came_during_the_build(nvcc):
    host = nvcc.script("gcc", 'case "$*" in *k/a.cu*) mkdir $0.once && touch k/extra.h;; esac\nexec gcc "$@"')
    keys = {"env": {"NVCC_CCBIN": host}}
    nvcc.write({"k/a.cu": kernel(body='\n#if __has_include("extra.h")\nx[0] = 1;\n#endif')})

    first = nvcc.build(**keys)

    assert first.notes == ("Not cached: its files changed during the build.",)
    assert_rebuilt(nvcc.write({"k/extra.h": None}), first, **keys)


def test_flags_from_the_environment(either):
    variable = f"{either.compiler.upper()}_APPEND_FLAGS"
    either.write({"a.cu": kernel()}).build(env={variable: "-DA"})
    assert either.build(env={variable: "-DA", "UNRELATED": "1"}).counts == HIT
    assert either.build(env={variable: "-DB"}).counts == MISS


@pytest.mark.parametrize(
    ("variable", "form"), [("NVCC_PREPEND_FLAGS", "-I{}"), ("CPATH", "{}"), ("CPLUS_INCLUDE_PATH", "{}")]
)
def test_include_folders_from_the_environment(nvcc, variable, form):
    nvcc.write({"a.cu": USES_VALUE, "one/value.h": value(1), "two/value.h": value(2)})
    first = nvcc.build(env={variable: form.format("one")})
    assert_rebuilt(nvcc, first, env={variable: form.format("two")})


@pytest.mark.parametrize(
    ("flag", "before", "after"),
    [("--options-file=more", "-DVALUE=1", "-DVALUE=2"), ("-Xptxas=--options-file=more", "-O3", "-O0")],
)
def test_options_files(nvcc, flag, before, after):
    source = "#ifndef VALUE\n#define VALUE 1\n#endif\n" + kernel(body="x[0] *= VALUE;")
    first = nvcc.write({"a.cu": source, "more": before}).build(flags=[flag])
    assert_rebuilt(nvcc.write({"more": after}), first, flags=[flag])


def test_an_options_file_of_ptxas_under_nvrtc(nvrtc):
    flags = ["--ptxas-options=--options-file=more"]
    first = nvrtc.write({"a.cu": kernel(body="x[0] *= x[1];"), "more": "-O3"}).build(flags=flags)
    assert_rebuilt(nvrtc.write({"more": "-O0"}), first, flags=flags)


def test_a_host_compiler_that_changes_behind_its_name(nvcc):
    host = nvcc.script("gcc", 'exec gcc -DVALUE="$(cat "$0.value")" "$@"')
    nvcc.write({"a.cu": kernel(body="x[0] = VALUE;"), "../gcc.value": "1"})
    first = nvcc.build(env={"NVCC_CCBIN": host})
    assert_rebuilt(nvcc.write({"../gcc.value": "2"}), first, env={"NVCC_CCBIN": host})


def test_a_toolkit_counts_by_its_content_and_not_its_time(nvcc):
    real = f'exec {find_toolkit(os.environ).nvcc} "$@"\n'
    keys = {"env": {"CUDA_HOME": str(nvcc.base / "cuda")}}
    nvcc.script("cuda/bin/nvcc", real)
    nvcc.write({"a.cu": kernel()}).build(**keys)

    shutil.rmtree(nvcc.base / "cuda")
    nvcc.script("cuda/bin/nvcc", real)
    assert nvcc.build(**keys).counts == HIT
    nvcc.script("cuda/bin/nvcc", f"# patched\n{real}")
    assert nvcc.build(**keys).counts == MISS


def test_checkouts_share_results_unless_the_bytes_hold_the_folder(either):
    either.write({"a.cu": "#include <cuda_fp16.h>\nstatic __device__ int n;\n" + kernel(body="x[0] = n++;")})
    lines = BuildOptions(enable={"kernel_lineinfo": ()})
    plain, with_lines = either.build(), either.build(options=lines)
    assert either.build(options=lines).counts == HIT

    other = either.copy("other")

    shared = other.build()
    assert (shared.counts, shared.contents) == (HIT, plain.contents)
    assert_rebuilt(other, with_lines, options=lines)


def test_one_nvrtc_process_serves_several_checkouts(nvrtc):
    other = nvrtc.write({"a.cu": USES_VALUE, "value.h": value(1)}).copy("other").write({"value.h": value(2)})
    _, second = nvrtc.run(nvrtc.order(flags="-lineinfo"), other.order(flags="-lineinfo"), parallelism=1)
    assert second.contents == other.build(flags="-lineinfo", cached=False).contents


def test_jobs_with_the_same_compile_share_it(nvrtc):
    nvrtc.write({"a.cu": kernel()})
    built = nvrtc.run(nvrtc.order(), nvrtc.order("8.0+PTX"), parallelism=2)
    assert sorted(job.counts for job in built) == [HIT, MISS]


def test_kernel_reuse_can_be_disabled(nvrtc):
    options = BuildOptions(disable={"kernel_reuse": ()})
    nvrtc.write({"a.cu": kernel()}).build(options=options)
    assert not nvrtc.cache.exists()
    nvrtc.build()
    assert nvrtc.build(options=options).counts == MISS
