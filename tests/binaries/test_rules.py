"""The checks that read no file: names, coverage and budgets."""

import pytest

from ci_bot.binaries.budgets import check_budgets
from ci_bot.binaries.coverage import check_coverage
from ci_bot.binaries.names import archs_in_name, name_fits
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.image import GpuImage, Kernel


def image(name, *kernels, path="k.cubin"):
    kind, digits = name.split("_")
    return GpuImage(path, "cubin" if kind == "sm" else "ptx", parse_arch_list(digits)[0], kernels)


def coverage(found, asked, **options):
    images = [image(name) for name in found.split()]
    problems, warnings = check_coverage(images, parse_arch_list(asked), **{"exact": False, **options})
    return [each.message for each in problems], [each.message for each in warnings]


@pytest.mark.parametrize(
    ("name", "archs"),
    [
        ("fmha_v2_fp16_128_sm80.cubin", ["sm_80"]),
        ("xqa_m_16_sm_120.cubin", ["sm_120"]),
        ("FmhaSm100aKernel_Qkv.cubin", ["sm_100a"]),
        ("fmhaSm100Kernel.cubin", ["sm_100"]),
        ("gemm_schedS_sm100f.cubin.tar.zst", ["sm_100f"]),
        ("GEMM_SM90A.cubin", ["sm_90a"]),
        ("sm100fp8_Sm100Fmha_sm100f16.cubin", ["sm_100"] * 3),
        ("sm80_gemm_sm_90a.cubin", ["sm_80", "sm_90a"]),
        ("sm_90/trsm_80_sm_128_sm8000.cubin", []),
    ],
)
def test_the_architectures_in_a_name(name, archs):
    assert [arch.sm for arch in archs_in_name(name)] == archs


@pytest.mark.parametrize(
    ("name", "arch", "fits"),
    [("k", "8.0", True), ("k_sm_90", "9.0a", True), ("k_sm_90a", "9.0", False), ("sm80_k_sm_90", "9.0", True)],
)
def test_whether_a_name_fits(name, arch, fits):
    assert name_fits(f"{name}.cubin", parse_arch_list(arch)[0]) is fits


@pytest.mark.parametrize(
    ("found", "asked", "covered", "exact"),
    [
        ("sm_80 sm_90a", "8.0;9.0a", True, True),
        ("sm_80", "8.6", True, False),
        ("sm_86", "8.0", False, False),
        ("sm_80", "9.0", False, False),
        ("sm_90a", "9.0", True, False),
        ("sm_120a", "12.1", False, False),
        ("sm_120f", "12.1", True, False),
        ("sm_120", "12.1", True, False),
        ("compute_80", "8.0", False, False),
        ("sm_80 compute_80", "8.0", True, False),
        ("sm_80 compute_80", "8.0+PTX", True, True),
        ("sm_80", "8.0+PTX", False, False),
        ("sm_80 compute_75", "8.0+PTX", False, False),
        ("sm_120 compute_120a", "12.0+PTX", False, False),
        ("sm_90a compute_90 compute_90a", "9.0a+PTX", True, True),
    ],
)
def test_what_covers_a_list(found, asked, covered, exact):
    assert (coverage(found, asked) == ([], [])) is covered
    assert (coverage(found, asked, exact=True) == ([], [])) is exact


def test_a_build_for_the_wrong_architecture_is_told_what_was_asked_and_found():
    (problem,), warnings = coverage("sm_75 compute_75", "9.0a", blame_build=True)
    assert 'PTX alone does not do: asked for "9.0a", found sm_75, compute_75.' in problem
    assert "ignored TORCH_CUDA_ARCH_LIST" in problem
    assert warnings == []


def test_a_build_for_every_architecture_is_a_warning_and_under_exact_a_problem():
    problems, (warning,) = coverage("sm_100 sm_80 sm_90", "8.0", blame_build=True)
    assert problems == []
    assert "also found sm_90, sm_100. The build ignored TORCH_CUDA_ARCH_LIST" in warning
    assert coverage("sm_100 sm_80 sm_90", "8.0", blame_build=True, exact=True) == ([warning], [])


def test_a_library_that_lacks_what_another_has_is_a_warning():
    images = [image("sm_80", path="a.so"), image("sm_90", path="a.so"), image("sm_90", path="b.so"), image("sm_80")]
    problems, warnings = check_coverage(images, parse_arch_list("8.0;9.0"), exact=True)
    assert (problems, list(map(str, warnings))) == ([], ["b.so: has no machine code that runs on 8.0; it has sm_90."])


@pytest.mark.parametrize("key", ["registers", "spill_bytes", "shared_bytes", "stack_bytes"])
def test_a_budget_names_the_kernel_the_architecture_the_figure_and_the_limit(key):
    kernels = [Kernel(name, **{key: figure}) for name, figure in [("fits", 64), ("_Z4overPf", 65), ("worst", 200)]]
    worst, over = check_budgets([image("sm_80", *kernels), image("compute_80", Kernel("fits"))], {key: 64})
    assert '"worst"' in worst.message
    assert str(over).startswith('k.cubin: kernel "over(float*)" on sm_80 uses 65 ')
    assert f"limit of 64. Use less, or raise budgets.{key}." in over.message


def test_a_budget_that_cannot_be_measured_is_one_problem():
    (problem,) = check_budgets([image("sm_80", Kernel("a", 8), Kernel("b", 8))], {"registers": 8, "spill_bytes": 0})
    assert "budgets.spill_bytes cannot be measured" in problem.message


def test_budgets_need_a_kernel_in_machine_code():
    images = [image("sm_80"), image("compute_80", Kernel("a"))]
    assert "cannot be measured" in str(*check_budgets(images, {"registers": 8}))
    assert check_budgets(images, {}) == []
