"""What `ci-bot verify` prints, its exit statuses, and `--load`."""

import os

import pytest

from ci_bot.binaries.archive import pack_archive
from ci_bot.machine.gpu import find_gpus
from tests.binaries.cuobjdump import cuobjdump_images
from tests.binaries.samples import compiled, fatbin
from tests.worker.fake_driver import FakeDriver, build_fake_driver


def test_people_get_a_table_by_architecture_with_no_toolkit(folder):
    done = folder.write({"k.fatbin": fatbin()}).run("verify", "k.fatbin", env={"PATH": "", "CUDA_HOME": "/nowhere"})
    rows = [line.split(None, 4) for line in done.stdout.splitlines()]
    assert done.status == 0
    assert rows[0] == ["ARCH", "REGISTERS", "SHARED", "STACK", "KERNEL"]
    assert [row[0] for row in rows[1:9:2]] == ["sm_80", "sm_90a", "sm_100f", "compute_80"]
    assert rows[2][2:] == ["256", "0", "demo::tile<64>(float*)"]
    assert done.stdout.endswith("\nOK: 4 images, 8 kernels.\n")


def test_a_long_table_names_the_files_and_says_what_it_leaves_out(folder):
    folder.write({f"k{number:02}.cubin": compiled("sm_80") for number in range(70)})
    rows = [line.split(None, 4) for line in folder.run("verify", ".").stdout.splitlines()]
    assert rows[1][-1].split() == ["scale", "k00.cubin"]
    assert " ".join(rows[61]) == "sm_80 ... and 10 more, which --json lists"


def test_the_json_fields(folder):
    done = folder.write({"k.cubin": compiled("sm_90a")}).run(
        "verify", "k.cubin", "--archs", "9.0a", "--exact", "--json"
    )
    ((_, ((_, registers, *_),)),) = cuobjdump_images("k.cubin")
    kernel = {"name": "scale", "registers": registers, "shared_bytes": 0, "stack_bytes": 0}
    assert done.json == {
        "schema_version": 1,
        "ok": True,
        "images": [{"path": "k.cubin", "kind": "cubin", "arch": "sm_90a", "kernels": [kernel]}],
        "problems": [],
        "warnings": [],
    }


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["k.cubin", "--archs", "12.1"], 1, "no machine code runs on 12.1"),
        (["k.cubin", "empty.cubin", "--archs", "12.0", "--exact"], 1, "also found sm_120a"),
        (["k.cubin", "empty.cubin"], 0, "warning: empty.cubin: has no kernels"),
        (["k.cubin", "/bin/sh"], 0, "warning: /bin/sh: holds no GPU code"),
        (["/bin/sh"], 1, "problem: /bin/sh: holds no GPU code"),
        ([""], 2, "a path is empty"),
        (["k.cubin", "--exact"], 2, "--archs"),
        (["k.cubin", "--archs", ""], 2, "is empty"),
        (["k.cubin", "dist/*.whl"], 2, "dist/*.whl: there is no such file"),
        (["k.cubin", "--load"], 3, "GPU"),
    ],
)
def test_exit_statuses(arguments, status, text, folder):
    folder.write({"k.cubin": compiled("sm_120a"), "empty.cubin": compiled("sm_120", "")})
    done = folder.run("verify", *arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.status == status
    assert text in done.output


def test_load_gives_the_driver_what_its_gpu_can_run(folder):
    driver = FakeDriver(build_fake_driver(folder.root), folder.root)
    folder.write({"k.fatbin": fatbin(), "k.cubin": compiled("sm_80")})
    assert folder.run("verify", "k.fatbin", "--load", "--json", env=driver.env).json["loaded"] == 2
    assert driver.cubins_loaded == 1
    assert "warning: nothing was loaded" in folder.run("verify", "k.cubin", "--load", env=driver.env).stdout

    driver.trouble.write_text("refuses-code")
    refused = folder.write({"k.cubin": compiled("sm_90")}).run("verify", "k.cubin", "--load", env=driver.env)
    assert refused.status == 1
    assert "k.cubin: its sm_90 code does not load" in refused.stdout


@pytest.mark.gpu
def test_load_on_a_real_gpu(folder):
    if not (gpus := find_gpus(os.environ)):
        pytest.skip("there is no GPU")
    arch = gpus[0].arch
    folder.write({"k.cubin.tar.zst": pack_archive("k.cubin", compiled(arch.sm)), "k.ptx": compiled(arch.compute)})
    report = folder.run("verify", ".", "--load", "--json").json
    assert (report["problems"], report["loaded"]) == ([], 2)
