import struct

import pytest

from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.cubin import read_cubin
from ci_bot.binaries.elf import ElfFile
from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.ptx import read_ptx
from tests.binaries.cuobjdump import cuobjdump_images
from tests.binaries.samples import SCALE, TWO_KERNELS, compiled, nvcc, patched
from tests.support.project import kernel


def kernels(cubin):
    return {each.name: each for each in read_cubin(cubin, "k.cubin").kernels}


def code_hash(source, *flags):
    return kernels(compiled("sm_80", source, *flags))["scale"].code_hash


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_100f", "sm_120f", "sm_121a"])
def test_a_cubin_reads_as_it_was_built_and_as_cuobjdump_reads_it(arch, folder):
    cubin = compiled(arch, TWO_KERNELS)
    folder.write({"k.cubin": cubin})
    image = read_cubin(cubin, "k.cubin")
    figures = sorted((each.name, each.registers, each.shared_bytes, each.stack_bytes) for each in image.kernels)

    assert image.arch_name == arch
    assert [(arch.removesuffix("f"), tuple(figures))] == cuobjdump_images("k.cubin")
    assert [each[3] for each in figures] == [0, 1024]


@pytest.mark.parametrize(
    ("abi", "flags", "arch"),
    [(7, 0x500550, "sm_80"), (7, 0x50055A, "sm_90"), (7, 0x500D5A, "sm_90a"), (8, 0x600640A, "sm_100a")],
)
def test_the_headers_that_cuda_12_writes(abi, flags, arch):
    cubin = patched(patched(compiled("sm_80"), 8, bytes([abi])), 48, struct.pack("<I", flags))
    assert read_cubin(cubin, "k.cubin").arch_name == arch


def test_an_unknown_abi_is_not_guessed_at():
    with pytest.raises(BadBinary, match="ABI 9"):
        read_cubin(patched(compiled("sm_80"), 8, b"\x09"), "k.cubin")


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_a_cut_anywhere_is_found(arch):
    cubin = compiled(arch)
    for size in range(len(cubin)):
        with pytest.raises(BadBinary):
            read_cubin(cubin[:size], "k.cubin")


def test_symbols_that_repeat_one_kernel_are_refused():
    cubin = compiled("sm_80", TWO_KERNELS)
    table = ElfFile(ByteRange.of_bytes(cubin)).by_name[".symtab"]
    last = cubin[table.offset + table.size - 24 : table.offset + table.size]
    with pytest.raises(BadBinary, match="one name"):
        read_cubin(patched(cubin, table.offset, last), "k.cubin")


def test_many_sections_with_one_endless_name_are_refused():
    count, name = 60_000, b"x" * 4_000_000 + b"\0"
    header = patched(compiled("sm_80")[:64], 32, struct.pack("<QQ", 0, 64 + len(name)))
    sections = struct.pack("<II16xQQ24x", 0, 3, 64, len(name)) * count
    with pytest.raises(BadBinary, match="overlap"):
        read_cubin(patched(header, 56, struct.pack("<4H", 0, 64, count, 0)) + name + sections, "k.cubin")


def test_counts_too_large_for_the_header_are_found_in_the_first_section():
    cubin = compiled("sm_80")
    first, count, names = struct.unpack_from("<Q12xHH", cubin, 40)
    extended = patched(patched(cubin, 60, b"\0\0\xff\xff"), first + 32, struct.pack("<QI", count, names))
    assert kernels(extended) == kernels(cubin)


def test_device_functions_are_not_kernels():
    source = "__device__ __noinline__ float twice(float x) { return 2 * x; }" + kernel(body="x[0] = twice(x[1]);")
    assert (
        list(kernels(compiled("sm_80", source))) == list(kernels(compiled("sm_80", source, "-rdc=true"))) == ["scale"]
    )


def test_the_stack_is_unknown_before_linking_and_under_recursion():
    recursive = "__device__ __noinline__ int f(int n) { return n < 2 ? 1 : f(n - 1) * f(n - 2) + n; }"
    assert kernels(compiled("sm_80", SCALE, "-rdc=true"))["scale"].stack_bytes is None
    assert kernels(compiled("sm_80", recursive + kernel(body="x[0] = f(x[1]);")))["scale"].stack_bytes is None


@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_the_code_hash_ignores_lines_neighbours_and_line_info(flags):
    source = kernel(body="__shared__ float s[64]; s[threadIdx.x] = x[1]; __syncthreads(); x[0] = s[3];")
    neighbour = kernel("other", "__shared__ float s[8]; s[threadIdx.x] = x[2]; __syncthreads(); x[1] = s[1];")
    assert code_hash(source, *flags) == code_hash(f"\n\n{neighbour}{source}", "-lineinfo", *flags)


@pytest.mark.parametrize(
    ("template", "one", "other", "flags"),
    [
        pytest.param(kernel(body="x[0] *= @f;"), "2.5", "3.5", (), id="an instruction"),
        pytest.param(kernel(body="*(double*)x *= @;"), "3.14159265358979", "3.14159265358978", (), id="a literal"),
        pytest.param(
            "__device__ __noinline__ float f(float x) { return x * @f; }" + kernel(body="x[0] = f(x[1]);"),
            *("2.5", "3.5", ("-rdc=true",)),
            id="a function that it calls",
        ),
        pytest.param("__device__ float a, b;" + kernel(body="x[0] = @;"), "a", "b", ("-rdc=true",), id="a relocation"),
    ],
)
def test_the_code_hash_changes_with(template, one, other, flags):
    assert code_hash(template.replace("@", one), *flags) != code_hash(template.replace("@", other), *flags)


def test_the_code_hash_does_not_depend_on_the_source_s_path():
    source = "namespace { __device__ float seen; }" + kernel(body="seen += x[0];")
    one, other = (nvcc("-cubin", "-rdc=true", "-arch=sm_80", source=source, name=name) for name in ("a.cu", "bb.cu"))
    assert one != other
    assert kernels(one) == kernels(other)


@pytest.mark.parametrize("arch", ["compute_80", "compute_90a", "compute_120f"])
def test_ptx_gives_its_architecture_and_kernels(arch):
    image = read_ptx(compiled(arch, TWO_KERNELS), "k.ptx")
    assert image.arch_name == arch
    assert sorted(each.name for each in image.kernels) == ["_ZN4demo4tileILi64EEEvPf", "gather"]


@pytest.mark.parametrize(
    "save",
    [
        lambda ptx: ptx.replace(b"\n", b"\r\n"),
        lambda ptx: b"\xef\xbb\xbf" + ptx,
        lambda ptx: b"/* .target sm_52\n .entry old() { */\n" + ptx,
        lambda ptx: ptx.rstrip(b"\0") + b'.file 1 "a//{b.cu"\n.extern .entry elsewhere(.param .u64 p);\n',
    ],
)
def test_ptx_as_people_save_and_annotate_it(save):
    ptx = compiled("compute_80")
    assert read_ptx(save(ptx), "k.ptx") == read_ptx(ptx, "k.ptx")


def test_ptx_that_is_cut_within_a_kernel():
    ptx = compiled("compute_80")
    for size in range(ptx.index(b".entry scale") + len(".entry s"), ptx.rindex(b"}")):
        with pytest.raises(BadBinary, match="cut off"):
            read_ptx(ptx[:size], "k.ptx")
