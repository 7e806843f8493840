"""A program that is handed on through `needs` runs with the shared libraries that were built with it."""

import shutil

import pytest

from tests.worker.rig import warned

SOURCES = {
    "k.c": "int answer(void) { return ANSWER; }",
    "t.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d\\n", answer()); }',
    # This builds a library with its chain of links, and a program, as CMake would. The third argument is the RPATH.
    "build.sh": """
        mkdir -p $1/lib $1/bin; cp stock $1/k$2.cubin
        gcc -shared -fPIC -DANSWER=$2 k.c -Wl,-soname,libk.so.1 -o $1/lib/libk.so.1.0
        ln -s libk.so.1.0 $1/lib/libk.so.1; ln -s libk.so.1 $1/lib/libk.so
        gcc t.c -L$1/lib -lk -Wl,--enable-new-dtags,-rpath,"${3:-$PWD/$1/lib}" -o $1/bin/t
    """,
}


@pytest.fixture
def hand_on(rig, built, tmp_path):
    """Builds, moves the outputs as GitHub does, and returns the result of the test."""
    rig.project.write({"stock": built["90"], **SOURCES})

    def hand_on(command, keys, test, test_keys=""):
        user, maker = rig.plan(f"""
            user: {{needs: maker, gpus: 0, test: '{test}'{test_keys}}}
            maker: {{command: "{command}", {keys}}}
        """)
        assert rig.start([maker])[0].problems == ()
        folder = shutil.copytree(rig.out / maker.id, tmp_path / "in", copy_function=shutil.copyfile)
        shutil.rmtree(rig.out)
        return rig.start([user], received={maker.id: folder})[0]

    return hand_on


@pytest.mark.parametrize(
    ("keys", "program"),
    [
        ("outputs: out, outputs_root: out", "bin/t"),
        ("outputs: [out/*.cubin, out/bin/t, out/lib/libk.so], outputs_root: .", "out/bin/t"),
        ("outputs: [out/*.cubin, out/bin/t, out/lib/libk.so.1.0]", "t"),
    ],
)
def test_a_program_finds_its_library_though_its_rpath_is_gone(rig, hand_on, keys, program):
    result = hand_on("sh build.sh out 7", keys, f"$CI_BOT_IN/{program}")
    assert (result.state, result.warnings, rig.log("user-sm_90")) == ("passed", (), ["7"])


def test_an_installed_older_library_is_not_tested_in_its_place(rig, hand_on, tmp_path):
    keys = f", setup: sh build.sh {tmp_path}/old 1, env: {{LD_LIBRARY_PATH: {tmp_path}/old/lib}}"
    hand_on("sh build.sh out 7", "outputs: out", "$CI_BOT_IN/t; echo ${LD_LIBRARY_PATH#*:}", keys)
    assert rig.log("user-sm_90") == ["7", f"{tmp_path}/old/lib"]


def test_programs_that_find_their_own_libraries_are_left_to_it(rig, hand_on, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    command = "sh build.sh a 1 '$ORIGIN/../lib'; sh build.sh b 2 '${ORIGIN}/../lib'"
    test = "$CI_BOT_IN/a/bin/t; $CI_BOT_IN/b/bin/t; echo ${LD_LIBRARY_PATH-unset}"
    result = hand_on(command, "outputs: [a, b], outputs_root: .", test)
    assert (result.warnings, rig.log("user-sm_90")) == ((), ["1", "2", "unset"])


def test_a_program_never_gets_another_library_of_the_same_name(hand_on):
    result = hand_on("sh build.sh a 1; sh build.sh b 2", "outputs: [a, b], outputs_root: .", "$CI_BOT_IN/b/bin/t")
    assert result.state == "failed"
    assert "b/bin/t: it may not find libk.so.1" in warned(result)
    assert "CMAKE_BUILD_RPATH_USE_ORIGIN" in warned(result)


def test_a_name_that_two_flat_libraries_answer_to_is_given_to_neither(rig, hand_on):
    keys = "outputs: [a/*.cubin, a/bin/t, a/lib/libk.so, b/lib/libk.so.1.0]"
    hand_on("sh build.sh a 1; sh build.sh b 2", keys, "ls $CI_BOT_IN")
    assert rig.log("user-sm_90") == ["k1.cubin", "libk.so", "libk.so.1.0", "manifest.json", "t"]
