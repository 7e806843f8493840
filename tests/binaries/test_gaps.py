"""Coverage of single libraries and translation units, and of the libraries that a wheel only carries along."""

import subprocess

import pytest

from ci_bot.binaries.coverage import check_coverage
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.image import GpuImage, Kernel
from tests.binaries.cuobjdump import TOOLKIT
from tests.binaries.samples import nvcc, object_file, wheel


def link_device_code(*arguments):
    """Links a.o and b.o into ops.so, with what nvlink makes of the arguments."""
    command = [TOOLKIT / "bin/nvcc", f"-L{TOOLKIT / 'lib'}", "-dlink", "-Xcompiler=-fPIC", *arguments, "-o", "linked.o"]
    subprocess.run(command, check=True)
    subprocess.run(["g++", "-shared", "a.o", "b.o", "linked.o", "-o", "ops.so"], check=True)


def unit(number, archs, *kernels, source="", path="ops.so"):
    names = [name.split("_") for name in archs.split()]
    kinds = {"sm": "cubin", "compute": "ptx"}
    held = tuple(map(Kernel, kernels))
    return [GpuImage(path, kinds[kind], parse_arch_list(digits)[0], held, number, source) for kind, digits in names]


def findings(images, asked, **options):
    problems, warnings = check_coverage(images, parse_arch_list(asked), **{"exact": False, **options})
    return list(map(str, problems)), list(map(str, warnings))


@pytest.mark.parametrize(
    ("link", "who"),
    [
        ("g++ -shared a.o b.o -o ops.so", "ops.so: repack.cu"),
        ("g++ -shared -s a.o b.o -o ops.so", "ops.so: 1 source"),
        ("ld -r a.o b.o -o ops.o", "ops.o: repack.cu"),
        ("ar rc ops.a a.o b.o", "ops.a: repack.cu"),
    ],
)
def test_a_source_that_lacks_an_entry_is_named_with_its_kernels(folder, link, who):
    folder.write({"a.o": object_file("scale", "sm_75", "sm_80", "compute_80"), "b.o": object_file("repack", "sm_80")})
    subprocess.run(link.split(), check=True)
    done = folder.run("verify", who.partition(":")[0], "--archs", "7.5;8.0+PTX", "--exact")
    lack = "has no machine code that runs on 7.5 and no PTX for 8.0+PTX, only sm_80. Kernels: repack_kernel."
    assert f"warning: {who} {lack}" in done.stdout
    assert done.stdout.endswith("OK: 4 images, 4 kernels, 1 warning.\n")


def test_a_stripped_library_names_a_source_by_its_static_symbols(folder):
    source = "namespace { __global__ void hidden(int* x) { *x = 1; } } void run() { hidden<<<1, 1>>>(0); }"
    lacking = nvcc("-c", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=sm_80", source=source, name="repack.cu")
    folder.write({"a.o": object_file("scale", "sm_75", "sm_80", "compute_80"), "b.o": lacking})
    subprocess.run(["g++", "-shared", "-s", "a.o", "b.o", "-o", "ops.so"], check=True)
    said = folder.run("verify", "ops.so", "--archs", "7.5;8.0").stdout
    assert "repack.cu has no machine code that runs on 7.5, only sm_80. Kernels: hidden." in said


def test_a_source_that_lacks_an_entry_is_found_after_device_linking(folder):
    folder.write(
        {
            "a.o": object_file("scale", "sm_75", "sm_80", flags=["-dc"]),
            "b.o": object_file("repack", "sm_80", flags=["-dc"]),
        }
    )
    gencodes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80)]
    link_device_code(*gencodes, "a.o", "b.o")
    said = folder.run("verify", "ops.so", "--archs", "7.5;8.0").stdout
    assert "ops.so: some kernels have no machine code that runs on 7.5: repack_kernel." in said


def test_device_linked_code_is_not_said_to_lack_the_ptx_that_it_was_built_with(folder):
    linked = object_file("repack", "sm_80", "compute_80", flags=["-dc"])
    folder.write({"a.o": object_file("scale", "sm_75", "sm_80", "compute_80"), "b.o": linked})
    link_device_code("-arch=sm_80", "b.o")
    assert folder.run("verify", "ops.so", "--archs", "8.0+PTX").stdout.endswith("OK: 4 images, 4 kernels.\n")


def test_older_machine_code_covers_a_source_and_a_source_without_kernels_lacks_nothing():
    assert findings([*unit(1, "sm_80 sm_86", "a"), *unit(2, "sm_80", "b"), *unit(3, "sm_52")], "8.0;8.6") == ([], [])


def test_the_driver_does_not_fall_back_from_an_image_that_lacks_a_kernel():
    _, (warning,) = findings([*unit(1, "sm_80", "a", "b"), *unit(1, "sm_86", "a")], "8.0;8.6")
    assert "no machine code that runs on 8.6: b." in warning


def test_overloads_that_the_architecture_chooses_between_are_no_gap():
    assert findings([*unit(1, "sm_75", "a", "slow"), *unit(1, "sm_80", "a", "fast")], "7.5;8.0") == ([], [])


def test_a_library_that_lacks_the_ptx_is_one_warning_and_not_one_for_each_source():
    images = [*unit(1, "sm_80 compute_80", "a", path="a.so"), *unit(1, "sm_80", "b"), *unit(2, "sm_80", "c")]
    assert findings(images, "8.0+PTX") == ([], ["ops.so: has no PTX for 8.0+PTX; it has sm_80."])


def test_hopper_only_sources_share_a_short_line_which_hides_no_other_gap():
    images = [*unit(0, "sm_75 sm_80 sm_90a", "a"), *unit(1, "sm_80 sm_90a", "forgotten", source="b.cu")]
    for number in range(2, 42):
        images += unit(number, "sm_90a", f"wgmma{number}", source=f"h{number}.cu")
    _, (real, meant) = findings(images, "7.5;8.0;9.0a")
    assert "b.cu has no machine code that runs on 7.5, only sm_80, sm_90a. Kernels: forgotten." in real
    assert meant == (
        "ops.so: h2.cu, h3.cu, h4.cu and 37 more are only for sm_90a, with no machine code that runs on 7.5, 8.0."
    )


def test_a_source_named_for_an_architecture_is_not_meant_to_lack_a_newer_one():
    images = [*unit(0, "sm_75 sm_80 sm_90", "a"), *unit(1, "sm_80", "b", source="gemm_sm80.cu")]
    assert "is only for sm_80" in findings(images, "7.5;8.0")[1][0]
    assert "Kernels: b." in findings(images, "8.0;9.0")[1][0]


def test_a_library_with_many_kinds_of_gap_gets_few_lines():
    archs = ["50", "60", "70", "80", "90", "100", "110", "120"]
    images = [image for number, arch in enumerate(archs) for image in unit(number, f"sm_{arch}", f"k{arch}")]
    _, warnings = findings(images, ";".join(archs))
    assert len(warnings) == 7
    assert "among 2 more sources" in warnings[-1]


def test_a_kernel_is_named_without_its_return_type_and_arguments():
    mangled = "_ZN2ns4normILi8EEENSt9enable_ifIXgtT_Li0EEvE4typeEPf"
    _, (warning,) = findings([*unit(0, "sm_80 sm_90", "a"), *unit(1, "sm_80", mangled)], "8.0;9.0")
    assert "Kernels: ns::norm." in warning


def test_a_repaired_wheels_libraries_neither_cover_an_entry_nor_break_exact(folder):
    files = {
        "ops/_C.so": object_file("repack", "sm_80"),
        "ops.libs/libx.so.1": object_file("scale", "sm_75", "sm_80", "compute_80"),
    }
    folder.write({"ops.whl": wheel(files), **{f"site/{name}": content for name, content in files.items()}})
    for path in ("ops.whl", "site"):
        lacking = folder.run("verify", path, "--archs", "7.5;8.0")
        assert lacking.status == 1
        assert "found sm_80. libx.so.1 has it, but is a copy of another project's library." in lacking.stdout
        assert folder.run("verify", path, "--archs", "8.0+PTX").status == 1
        assert folder.run("verify", path, "--archs", "8.0", "--exact").stdout.endswith("OK: 4 images, 4 kernels.\n")


@pytest.mark.parametrize(
    "path", ["b.whl/b.libs/x.so", "a.whl/a/inner.libs/x.so", "a.whl/.libs/x.so", "src/.libs/x.so", "my.libs/x.so"]
)
def test_other_folders_of_that_name_are_the_projects_own(path):
    own = [*unit(0, "sm_80", "a", path="a.whl/a/_C.so"), *unit(0, "sm_80", "a", path="src/y.so")]
    (problem,), _ = findings([*own, *unit(0, "sm_80 sm_90", "b", path=path)], "8.0", exact=True)
    assert "also found sm_90" in problem


def test_a_wheel_whose_only_kernels_are_in_its_libs_is_judged_by_them():
    images = [*unit(0, "sm_75", path="a.whl/a/_C.so"), *unit(0, "sm_80", "k", path="a.whl/a.libs/x.so")]
    assert findings(images, "8.0", exact=True) == ([], [])
    assert findings(images, "7.5")[0]


def test_a_copied_library_that_cannot_run_on_an_entry_is_a_warning():
    own = unit(0, "sm_80 sm_90", "a", path="a.whl/a/_C.so")
    assert findings([*own, *unit(0, "sm_80 compute_80", "b", path="a.whl/a.libs/x.so")], "8.0;9.0") == ([], [])
    _, (warning,) = findings([*own, *unit(0, "sm_80", "b", path="a.whl/a.libs/x.so")], "8.0;9.0")
    assert "has no code that runs on 9.0" in warning


@pytest.mark.parametrize("arch", ["8.6", "9.0a"])
def test_the_ptx_of_a_plain_arch_flag_is_called_what_it_is(folder, arch):
    sm = f"sm_{arch.replace('.', '')}"
    done = folder.write({"k.o": nvcc("-c", f"-arch={sm}")}).run("verify", "k.o", "--archs", arch, "--exact")
    assert done.status == 1
    assert f"`nvcc -arch={sm}` emits PTX as well as machine code" in done.stdout
    assert folder.run("verify", "k.o", "--archs", f"{arch}+PTX", "--exact").status == 0


@pytest.mark.parametrize(
    ("found", "ignored"), [("sm_86 compute_86", False), ("sm_86 compute_80", True), ("sm_86 sm_90 compute_86", True)]
)
def test_a_build_is_said_to_ignore_the_list_only_if_it_does(found, ignored):
    problems, (warning,) = findings(unit(0, found, "k"), "8.6", blame_build=True)
    assert problems == []
    assert ("ignored TORCH_CUDA_ARCH_LIST" in warning) is ignored
