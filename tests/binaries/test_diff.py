from dataclasses import replace

import pytest

from ci_bot.binaries.cubin import read_cubin
from ci_bot.binaries.demangle import demangle
from ci_bot.binaries.diff import ArchDiff, diff_kernels
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Kernel
from tests.binaries.samples import compiled, nvcc
from tests.support.project import kernel

PLAIN = Kernel("k", registers=32, shared_bytes=0, stack_bytes=0, spill_bytes=0, code_bytes=512, code_hash="a")
PER_FILE = """
namespace v2 { namespace { struct Tag {}; template <class T> __global__ void hidden(T* x) { *x = T(); } } }
static __global__ void own(float* x) { x[0] = 1; }
void launch() { v2::hidden<v2::Tag><<<1, 1>>>(nullptr); own<<<1, 1>>>(nullptr); }
"""


def files(**hashes):
    """Returns an image for each path. All hold the same kernel, with the code hash that is given for the path."""
    return [GpuImage(path, "cubin", Arch(80), (replace(PLAIN, code_hash=code),)) for path, code in hashes.items()]


def summary(before, after):
    (diff,) = diff_kernels(before, after)
    return len(diff.added), len(diff.removed), [change.path for change in diff.changed], diff.identical


def test_added_removed_changed_and_identical_by_architecture():
    def build(source, *archs):
        return [read_cubin(compiled(arch, source), f"k_{arch}.cubin") for arch in archs]

    before = build(kernel("same") + kernel("gone") + kernel("edited"), "sm_80", "sm_90")
    after = build(kernel("edited", "x[0] = sinf(x[1]);") + kernel("fresh") + kernel("same"), "sm_100", "sm_80")
    sm_80, sm_90, sm_100 = diff_kernels(before, after)

    assert [[each.name for each in some] for some in (sm_80.added, sm_80.removed, sm_80.changed)] == [
        ["fresh"],
        ["gone"],
        ["edited"],
    ]
    assert sm_80.changed[0].after.code_bytes > sm_80.changed[0].before.code_bytes
    assert (sm_80.identical, len(sm_90.removed), len(sm_100.added)) == (1, 3, 3)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param(files(old="a"), files(new="a"), (0, 0, [], 1), id="renamed"),
        pytest.param(files(old="a"), files(new="b"), (0, 0, ["new"], 0), id="renamed and edited"),
        pytest.param(files(v1="a", v2="b"), files(v1="a", v2="c"), (0, 0, ["v2"], 1), id="one variant edited"),
        pytest.param(files(v1="a", v2="b"), files(v1="b", v2="a"), (0, 0, ["v1", "v2"], 0), id="variants swapped"),
        pytest.param(files(v2="b"), files(v1="a", v2="b"), (1, 0, [], 1), id="a variant added"),
        pytest.param(files(v1="a", v2="b"), files(w2="b"), (0, 1, [], 1), id="one dropped and one renamed"),
        pytest.param(files(x="a") + files(x="b"), files(x="b") + files(x="a"), (0, 0, [], 2), id="link order"),
        pytest.param(
            files(**{"k-1.0-any.whl/a.so": "a", "k-1.0-any.whl/b.so": "b"}),
            files(**{"k-1.1-any.whl/a.so": "b", "k-1.1-any.whl/b.so": "c"}),
            (0, 0, ["k-1.1-any.whl/a.so", "k-1.1-any.whl/b.so"], 0),
            id="a new version of a wheel",
        ),
    ],
)
def test_one_name_in_several_files(before, after, expected):
    assert summary(before, after) == expected


def test_the_worst_change_comes_first():
    edits = {
        "spills": {"spill_bytes": 4, "registers": 16},
        "many registers": {"registers": 64},
        "registers": {"registers": 33},
        "shared": {"shared_bytes": 4096},
        "code": {"code_bytes": 9000, "registers": 31},
        "other code": {"code_hash": "b"},
        "better": {"registers": 16},
    }
    before = GpuImage("k", "cubin", Arch(80), tuple(replace(PLAIN, name=name) for name in edits))
    after = replace(before, kernels=tuple(replace(PLAIN, name=name, **edits[name]) for name in sorted(edits)))
    assert [change.name for change in diff_kernels([before], [after])[0].changed] == list(edits)


def test_ptx_and_a_figure_that_one_side_lacks_are_no_change():
    (before,) = files(k="a")
    after = replace(before, kernels=(replace(PLAIN, spill_bytes=None),))
    assert diff_kernels([before], [after, replace(after, kind="ptx")]) == [ArchDiff("sm_80", (), (), (), 1)]


@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_names_that_depend_on_the_source_s_path(flags):
    before, after = (
        read_cubin(nvcc("-cubin", "-arch=sm_80", *flags, source=PER_FILE, name=name), "k.cubin")
        for name in ("a.cu", "a_much_longer_name" * 5 + ".cu")
    )
    assert {each.name for each in before.kernels} != {each.name for each in after.kernels}
    assert summary([before], [after]) == (0, 0, [], 2)
    assert sorted(demangle(each.name for each in after.kernels).values()) == [
        "own(float*)",
        "void v2::(anonymous namespace)::hidden<v2::(anonymous namespace)::Tag>(v2::(anonymous namespace)::Tag*)",
    ]


def test_a_hostile_name_stands_for_itself_and_affects_no_other():
    doubling = "".join(f"S_IS{digit}_S{digit}_E" for digit in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    hostile = [f"_Z1a1AIiiE{doubling}", "_Z1a" + "P" * 4000 + "i", "_Z1av\n_Z1bv", "-h", "i", "_Z\0", ""]
    assert demangle([*hostile, "_Z1zPf"]) == {**dict(zip(hostile, hostile, strict=True)), "_Z1zPf": "z(float*)"}
