"""`ci-bot build`, as a kernel author meets it."""

from tests.support.project import kernel

MATRIX = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets: {k: {sources: "*.cu", compiler: nvrtc}}\n'


def test_the_whole_log_is_one_flag_away(project):
    project.write({"arch_matrix.yaml": MATRIX, "a.cu": kernel(body="first;\n second;")})

    short, whole = project.run("build"), project.run("build", "--detailed-log")

    assert '"second"' not in short.stdout + short.stderr
    assert "--detailed-log" in short.stdout
    assert 'identifier "second" is undefined' in whole.stderr
    assert (short.status, whole.status) == (1, 1)


def test_a_source_that_links_to_nothing_is_not_the_runners_fault(project):
    project.write({"arch_matrix.yaml": MATRIX, "a.cu": kernel(), "elsewhere/kernel.txt": kernel()})
    (project.root / "b.cu").symlink_to("elsewhere/kernel.txt")
    project.commit({"arch_matrix.yaml": MATRIX.replace("nvrtc", 'nvrtc, inputs: "*.cu"')})

    done = project.run("local", "/bot run", "--json")

    assert done.status == 1
    assert "leads to no file" in done.json["comment"]
    assert "runner fault" not in done.json["comment"].lower()


def test_a_file_in_the_way_of_the_outputs_is_named(project):
    project.write({"arch_matrix.yaml": MATRIX, "a.cu": kernel()})
    done = project.run("build", "--out", "a.cu/cubins")
    assert done.status == 2
    assert "--out a.cu/cubins: a.cu is a file. Name a folder." in done.stderr
