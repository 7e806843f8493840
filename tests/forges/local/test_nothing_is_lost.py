"""The bot replaces only its own folders, and adds to what another process of it has written."""

import os
import shutil
import subprocess

import pytest

from ci_bot.binaries.manifest import parse_manifest
from ci_bot.compile.toolkit import find_toolkit
from tests.support.project import CI_BOT, kernel

MATRIX = "TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  mypkg: {sources: '**/*.cu', compiler: nvrtc, per_arch: false%s}\n"


@pytest.fixture
def package(project):
    project.commit({"arch_matrix.yaml": MATRIX % "", "a.cu": kernel()})
    return project


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_the_first_release_wrote_it(project):
    """`python/mypkg`, with dumps and artifacts, and with no mark."""
    project.write({"arch_matrix.yaml": MATRIX % ", artifacts: a.cu"})
    project.run("build", "--out", "../elsewhere", env={"CI_BOT_DUMP": "ptx,cubin,ptxas_verbose"})
    built = files_in(project.root / "../elsewhere/mypkg")
    project.write({f"python/mypkg/{name}": content for name, content in built.items()})


@pytest.mark.parametrize("beside_a_build", [False, True])
@pytest.mark.parametrize("name", ["__init__.py", ".hidden", "kernels/gemm.ptx", "manifest.json"])
def test_a_folder_with_a_file_of_the_users_is_refused(package, name, beside_a_build):
    if beside_a_build:
        as_the_first_release_wrote_it(package)
    before = files_in(package.write({f"python/mypkg/{name}": "{}"}).root / "python")
    done = package.run("build", "--out", "python")
    assert (done.status, "would replace" in done.stderr) == (2, True)
    assert files_in(package.root / "python") == before


@pytest.mark.parametrize("make", [lambda path: path.write_text("mine"), lambda path: path.symlink_to("..")])
def test_so_is_a_file_or_a_link_of_the_jobs_name(package, make):
    (package.root / "python").mkdir()
    make(package.root / "python/mypkg")
    assert (package.run("build", "--out", "python").status, os.path.lexists(package.root / "python/mypkg")) == (2, True)


def test_an_empty_folder_and_one_of_the_first_release_are_replaced(package):
    (package.root / "empty/mypkg").mkdir(parents=True)
    assert package.run("build", "--out", "empty").status == 0
    shutil.rmtree(package.root / "empty")
    as_the_first_release_wrote_it(package)
    assert package.write({"arch_matrix.yaml": MATRIX % ""}).run("build", "--out", "python").status == 0
    assert list(package.root.glob("python/**/*.ptx")) == []


def test_a_folder_that_a_failed_job_filled_is_the_bots_own(package):
    package.write({"arch_matrix.yaml": MATRIX % ", command: 'touch $CI_BOT_OUT/half; false'"})
    assert [package.run("build", "--out", "python").status for _ in range(2)] == [1, 1]


def test_the_projects_own_sources_under_out_are_built(package):
    package.commit({"python/broken.cu": "broken"})
    assert package.run("build", "--out", "python").status == 1


def test_sixteen_packs_at_once_lose_no_entry(package):
    package.run("build", "--out", "out", env={"CI_BOT_DUMP": "cubin"})
    cubin = (package.root / "out/mypkg/a_sm_80.cubin").read_bytes()
    package.write({f"k{number}.cubin": cubin for number in range(16)})
    commands = [[*CI_BOT, "pack", f"k{number}.cubin", "--out", "packed"] for number in range(16)]
    packs = [subprocess.Popen(command, cwd=package.root, stdout=subprocess.DEVNULL) for command in commands]
    assert [pack.wait() for pack in packs] == [0] * 16
    assert len(parse_manifest((package.root / "packed/manifest.json").read_bytes()).files) == 16


def packed_into(project, folder):
    project.run("build", "--out", "../built", env={"CI_BOT_DUMP": "cubin"})
    assert project.run("pack", "../built/mypkg/a_sm_80.cubin", "--out", folder).status == 0
    return project.root / folder


@pytest.mark.parametrize("was_a_jobs", [False, True])
def test_a_folder_that_pack_wrote_to_is_not_a_jobs(package, was_a_jobs):
    if was_a_jobs:
        package.run("build", "--out", "cubins")
    before = files_in(packed := packed_into(package, "cubins/mypkg"))
    assert (package.run("build", "--out", "cubins").status, files_in(packed)) == (2, before)


def test_embed_replaces_only_its_own_files(package):
    embed = ["embed", packed_into(package, "cubins"), "--archs", "8.0", "--namespace", "n", "--out", "src"]
    assert package.write({"src/cubins.h": "// Mine.", "src/embedded-firmware.bin": "1"}).run(*embed).status == 2
    package.write({"src/cubins.h": None})
    assert [package.run(*embed).status for _ in range(2)] == [0, 0]
    assert (package.root / "src/embedded-firmware.bin").exists()


def test_a_source_in_a_folder_of_outputs_keeps_its_date_so_that_make_sees_its_edit(project):
    nvcc = find_toolkit(os.environ).nvcc
    makefile = f"ext/k.cubin: k.o\n\tcp $< $@\nk.o: ext/k.cu\n\t{nvcc} -cubin -arch=sm_80 $< -o $@\n"
    matrix = "TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {command: make, outputs: ext}\n"
    project.commit({"arch_matrix.yaml": matrix, "Makefile": makefile.encode(), "ext/k.cu": kernel()})
    assert project.run("build").status == 0
    assert project.write({"ext/k.cu": "broken"}).run("build").status == 1
