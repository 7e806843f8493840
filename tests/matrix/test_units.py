"""The names that sources give their archives."""

import pytest

from ci_bot.matrix.units import MAX_STEM_BYTES, compile_units
from ci_bot.model.recipe import Recipe


def stems(*sources):
    return {unit.source: unit.stem for unit in compile_units(Recipe(sources=("**",)), sorted(sources))}


def test_only_sources_that_share_a_name_get_their_folders():
    assert stems("src/gemm/kernel.cu", "src/attn/kernel.cu", "kernel.cu", "src/gemm/my-tile.cu") == {
        "src/gemm/kernel.cu": "src_gemm_kernel",
        "src/attn/kernel.cu": "src_attn_kernel",
        "kernel.cu": "kernel",
        "src/gemm/my-tile.cu": "my-tile",
    }


def test_a_third_source_of_the_name_renames_neither_of_the_others():
    assert stems("a/k.cu", "b/k.cu").items() <= stems("a/k.cu", "b/k.cu", "old/a/k.cu").items()


@pytest.mark.parametrize("name", ["gemm_kernel", "gemm-kernel"])
def test_a_source_keeps_its_name_when_anothers_path_spells_the_same(name):
    found = stems("gemm/kernel.cu", "attn/kernel.cu", f"{name}.cu")
    assert found[f"{name}.cu"] == name
    assert found["gemm/kernel.cu"].startswith("kernel_")


@pytest.mark.parametrize("sources", [("a-b/k.cu", "a_b/k.cu"), ("k.cu", "k.cuh"), ("x" * 250 + "/k.cu", "k.cu")])
def test_paths_that_are_alike_or_long_still_give_names_that_differ(sources):
    first, second = stems(*sources).values()
    assert first != second
    assert max(len(first), len(second)) <= MAX_STEM_BYTES
