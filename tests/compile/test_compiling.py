import hashlib

import pytest

from ci_bot.model.job import BuildOptions
from tests.support.project import kernel

TEMPLATE = "template <class T, int N> __global__ void fill(T* x) { x[0] = N; }\n"
PRIVATE = """
    static __device__ float table[4];
    namespace { __device__ __noinline__ float twice(float x) { return 2 * x; } }
    extern "C" __global__ void look(float* x) { table[1] = x[1]; x[0] = twice(table[threadIdx.x]); }
"""
SPILLING = """
    __device__ __noinline__ float churn(const volatile float* x) {
      float v[64], sum = 0;
      #pragma unroll
      for (int i = 0; i < 64; ++i) v[i] = x[i];
      #pragma unroll
      for (int i = 0; i < 64; ++i) sum += x[64 + i] * v[63 - i];
      return sum;
    }
    extern "C" __global__ void heavy(float* x) { x[0] = churn(x); }
    extern "C" __global__ void light(float* x) { x[0] = 1; }
"""


def test_each_architecture_gets_its_archive_and_ptx_where_asked(either):
    built = either.write({"k/scale.cu": kernel()}).build("9.0a;10.0f;12.0+PTX")

    assert built.counts == (3, 0)
    assert [(image.path, image.arch_name) for image in built.images] == [
        ("scale_sm_90a.cubin.tar.zst", "sm_90a"),
        ("scale_sm_100f.cubin.tar.zst", "sm_100f"),
        ("scale_sm_120.cubin.tar.zst", "sm_120"),
        ("scale_compute_120.ptx", "compute_120"),
    ]
    assert {entry.path: entry.sha256 for entry in built.files} == {
        name: hashlib.sha256(content).hexdigest() for name, content in built.contents.items()
    }
    assert b"\0" not in built.contents["scale_compute_120.ptx"]


def test_private_symbols_and_instances_have_the_same_bytes_in_any_folder(either):
    either.write({"a.cu": PRIVATE, "b.cu": PRIVATE + TEMPLATE})
    keys = {"instantiate": {"b.cu": "fill<int, 1>"}, "cached": False}

    here, there = either.build(**keys), either.copy("else where").build(**keys)

    assert here.counts == (2, 0)
    assert here.contents == there.contents


def test_debug_builds_repeat(either):
    either.write({"a.cu": PRIVATE + TEMPLATE})
    keys = {"instantiate": "fill<int, 1>", "flags": ["-G"], "cached": False}
    assert either.build(**keys).cubin("a_sm_80") == either.build(**keys).cubin("a_sm_80")


def test_a_template_alone_has_no_kernels_until_it_is_instantiated(either):
    either.write({"k/fill.cu": TEMPLATE})

    empty = either.build()
    assert empty.problem.path == "k/fill.cu"
    assert "no kernels" in empty.problem.message and "`instantiate`" in empty.problem.message
    assert (empty.contents, empty.files) == ({}, ())

    named = either.build(instantiate=["fill<float, 2>", "fill<unsigned int, (3 > 2)>"])
    assert named.kernels == ["_Z4fillIfLi2EEvPT_", "_Z4fillIjLi1EEvPT_"]


def test_an_instance_that_the_file_lacks_is_named(either):
    problem = either.write({"fill.cu": TEMPLATE}).build(instantiate=["fil<float, 2>"]).problem
    assert (problem.path, problem.line) == ("fill.cu", None)
    assert problem.message.startswith('`instantiate`: identifier "fil" is undefined')


def test_an_instance_must_be_a_kernel(either):
    either.write({"a.cu": "template <class T> __device__ T twice(T x) { return x + x; }\n" + kernel()})
    assert either.build(instantiate="twice<float>").problem.message.startswith("`instantiate`: ")


def test_instances_with_any_parameters(either):
    source = """
        struct Shape { int rows; };
        template <class T> __global__ void none() {}
        namespace ops { template <class T, int N = 2> static __global__ void __launch_bounds__(64)
        many(T* __restrict__ x, const __grid_constant__ Shape shape) { x[0] = N * shape.rows; } }
        template <int N> __global__ void __cluster_dims__(N) clustered(float* x) { x[0] = N; }
    """
    names = ["none<int>", "ops::many<float>", "clustered<2>"]
    assert len(either.write({"a.cu": source}).build("9.0", instantiate=names).kernels) == 3


def test_variants_give_a_cubin_each_and_reach_instances(either):
    built = either.write({"fill.cu": TEMPLATE}).build(variants={"N_": ["-1", "64"]}, instantiate="fill<int, N_>")
    assert {image.path: image.kernels[0].name for image in built.images} == {
        "fill_N__m1_sm_80.cubin.tar.zst": "_Z4fillIiLin1EEvPT_",
        "fill_N__64_sm_80.cubin.tar.zst": "_Z4fillIiLi64EEvPT_",
    }


def test_a_variant_is_text_to_the_shell_and_to_nvcc(either):
    text = r'"a, $HOME `id` \\ \" ' + "'\""
    source = f"""
        constexpr __device__ bool same(const char* a, const char* b) {{ return *a == *b && (!*a || same(++a, ++b)); }}
        static_assert(same(TEXT, {text}), "changed");
        template <class, class> struct Pair {{}};
        __device__ TYPE pair;
    """
    either.write({"a.cu": source + kernel().replace("\n", " ")})
    assert either.build(variants={"TEXT": text, "TYPE": "Pair<int, unsigned int>"}).counts == (1, 0)


def test_a_failing_variant_is_named_and_the_others_are_built(nvrtc):
    built = nvrtc.write({"a.cu": 'static_assert(N < 2, "too big");\n' + kernel()}).build(
        variants={"N": ["1", "2", "3"]}
    )
    assert str(built.problem) == 'a.cu:1: with N=2: static assertion failed with "too big"'
    assert list(built.contents) == ["a_N_1_sm_80.cubin.tar.zst"]


def test_odd_names_and_files_as_editors_save_them(either):
    text = '#include "é, h.h"\n' + kernel(body="x[0] = VALUE; // né")
    either.write({"-my k,é.cuh": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()})
    either.write({"in c,é/é, h.h": b"// caf\xe9\r\n#define VALUE 1"})
    keys = {"sources": "*.cuh", "include": "in c,é"}

    assert either.build(**keys).kernels == ["scale"]
    assert either.build(**keys).counts == (0, 1)
    assert either.write({"in c,é/é, h.h": "#define VALUE 2"}).build(**keys).counts == (1, 0)


def test_spills_come_from_the_log_and_survive_the_cache(either):
    either.write({"a.cu": SPILLING})
    keys = {"flags": ["--maxrregcount=24"]}

    fresh, cached = either.build(**keys), either.build(**keys, options=BuildOptions(enable={"warn_register_spill": ()}))

    spills = {kernel.name: kernel.spill_bytes for kernel in fresh.images[0].kernels}
    assert spills["light"] == 0 and spills["heavy"] > 0
    assert (cached.counts, cached.images) == ((0, 1), fresh.images)
    assert [str(warning) for warning in cached.warnings] == [f"a.cu: heavy spills {spills['heavy']} bytes on sm_80."]
    assert not fresh.warnings
    allowed = BuildOptions(enable={"warn_register_spill": (str(spills["heavy"]),)})
    assert not either.build(**keys, options=allowed).warnings


def test_dumps_add_files_and_change_none(either):
    either.write({"a.cu": kernel()})
    dump = dict.fromkeys(["ptx", "sass", "cubin", "ptxas_verbose", "compile_times"], ())

    plain, dumped = either.build(), either.build(options=BuildOptions(dump=dump), cached=False)

    assert dumped.files == plain.files
    assert b".entry scale" in dumped.contents["a_compute_80.ptx"]
    assert b"FADD" in dumped.contents["a_sm_80.sass"]
    assert dumped.contents["a_sm_80.cubin"] == plain.cubin("a_sm_80")
    assert b"registers" in dumped.contents["a_sm_80.ptxas.txt"] and "registers" in dumped.log
    assert [(time.source, time.arch, time.seconds > 0) for time in dumped.compile_times] == [("a.cu", "sm_80", True)]
    assert (plain.log, plain.compile_times) == ("", ())
    restored = either.build(options=BuildOptions(dump=dump))
    assert (restored.counts, restored.contents["a_sm_80.sass"]) == ((0, 1), dumped.contents["a_sm_80.sass"])


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({"enable": {"kernel_lineinfo": ()}}, b".loc"),
        ({"enable": {"kernel_debug": (), "kernel_lineinfo": ()}}, b"sm_80, debug"),
        ({"disable": {"fma": ()}}, b"mul.rn.f32"),
    ],
)
def test_an_option_reaches_the_compiler_whatever_the_target_says(either, options, sign):
    either.write({"a.cu": kernel(body="x[0] = x[1] * x[2] + x[3];")})
    flags = ["--fmad=true"] + ["-lineinfo"] * ("kernel_debug" in options.get("enable", ()))
    built = either.build("8.0+PTX", flags=flags, options=BuildOptions(**options))
    assert built.counts == (1, 0)
    assert sign in built.contents["a_compute_80.ptx"]


def test_the_detailed_log_shows_the_command_of_the_chosen_compiler(nvcc):
    built = nvcc.write({"a.cu": kernel()}).build(options=BuildOptions(compiler="nvrtc", detailed_log=True))
    assert built.log.startswith("a.cu for sm_80: nvrtc -arch=sm_80 ")


def test_warnings_are_in_the_log_from_the_cache_too(nvrtc):
    nvrtc.write({"a.cu": kernel(body="int unused;")})
    fresh, cached = nvrtc.build(), nvrtc.build()
    assert 'a.cu(2): warning #177-D: variable "unused"' in fresh.log
    assert (cached.counts, cached.log) == ((0, 1), fresh.log)
