"""Arch lists as they stand in Dockerfiles and build scripts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_bot.errors import InputError
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.archlist import as_gencode, as_torch, parse_arch_list, within_range
from tests.support.project import ci_bot

#: Each list, and the `code=` values that it gives. Where PyTorch takes the list, these are its answers.
LISTS = {
    "7.0;7.5;8.0;8.6+PTX": "sm_70 sm_75 sm_80 sm_86 compute_86",
    "8.9": "sm_89",
    "8.6": "sm_86",
    "7.5\\;8.6\\;8.9": "sm_75 sm_86 sm_89",
    "8.9+PTX": "sm_89 compute_89",
    "9.0": "sm_90",
    "6.0 6.1 7.0+PTX": "sm_60 sm_61 sm_70 compute_70",
    "8.0,9.0": "sm_80 sm_90",
    "8.0,8.6,8.9,9.0": "sm_80 sm_86 sm_89 sm_90",
    "Kepler;Kepler+Tesla;Maxwell;Maxwell+Tegra;Pascal;Volta;Turing": (
        "sm_35 sm_37 sm_50 sm_52 sm_53 sm_60 sm_61 sm_70 sm_75 compute_35 compute_52 compute_61 compute_70 compute_75"
    ),
    "12.0f": "sm_120f",
    "7.0 7.5 8.0 8.6 8.9 9.0+PTX": "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 compute_90",
    "7.0 7.5 8.0 8.9 9.0 10.0 12.0": "sm_70 sm_75 sm_80 sm_89 sm_90 sm_100 sm_120",
    "6.0 6.1 7.0 7.5 8.0 8.6+PTX": "sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 compute_86",
    "8.6；8.9": "sm_86 sm_89",
    "9.0a": "sm_90a",
    "12.1a": "sm_121a",
    "12.0 12.1": "sm_120 sm_121",
    "8.6+PTX": "sm_86 compute_86",
    "7.5;8.0;8.6;8.7;8.9;9.0;10.0;11.0;12.0": "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_120",
    "7.5;8.0;8.6;8.7;8.9;9.0;10.0;10.1;10.3;12.0;12.1": (
        "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_101 sm_103 sm_120 sm_121"
    ),
    "8.0 9.0a 10.0a": "sm_80 sm_90a sm_100a",
    "80;90;100;110;120": "sm_80 sm_90 sm_100 sm_110 sm_120",
    "Kepler+Tesla": "sm_37",
    "Maxwell": "sm_50 sm_52 compute_52",
    "Pascal": "sm_60 sm_61 compute_61",
    "Volta": "sm_70 compute_70",
    "Turing": "sm_75 compute_75",
    "Ampere": "sm_80 sm_86 compute_86",
    "Ada": "sm_89 compute_89",
    "Hopper": "sm_90 compute_90",
    "Blackwell+Tegra": "sm_110",
    "ampere": "sm_80 sm_86 compute_86",
    "Ampere;Hopper": "sm_80 sm_86 sm_90 compute_86 compute_90",
    "Turing 8.6": "sm_75 sm_86 compute_75",
    "8.6 +PTX": "sm_86 compute_86",
    "8.6+ptx": "sm_86 compute_86",
    "9.0a+PTX": "sm_90a compute_90a",
    "10.0f": "sm_100f",
    "10.0f+PTX": "sm_100f compute_100f",
    "9.0A": "sm_90a",
    "10.3": "sm_103",
    "10.3a": "sm_103a",
    "11.0": "sm_110",
    "11.0a": "sm_110a",
    "8.8": "sm_88",
    "86": "sm_86",
    "sm_86": "sm_86",
    "80-real": "sm_80",
    "'8.0;8.6'": "sm_80 sm_86",
    "8.0;8.6;": "sm_80 sm_86",
    "8.0;;8.6": "sm_80 sm_86",
    "8.0; 8.6": "sm_80 sm_86",
    "8.6 ": "sm_86",
    " 8.6": "sm_86",
    "8.6\r": "sm_86",
    "8.0\t8.6": "sm_80 sm_86",
    "8.0;8.0": "sm_80",
    "8.6;8.6+PTX": "sm_86 compute_86",
    "9.0;8.0;10.0": "sm_80 sm_90 sm_100",
    "8.0;8.6 9.0": "sm_80 sm_86 sm_90",
    "7.5;8.0;8.6;9.0;10.0;12.0+PTX": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
    "3.5": "sm_35",
    "Blackwell": "sm_100 sm_103 sm_120 sm_121 compute_121",
    "８.６\u00a09.0": "sm_86 sm_90",
    "“8.0;9.0a”": "sm_80 sm_90a",
    "8.0 \\\n 9.0 + PTX": "sm_80 sm_90 compute_90",
}


@pytest.mark.parametrize(("text", "codes"), LISTS.items())
def test_a_list_gives_its_codes(text, codes):
    flags = as_gencode(parse_arch_list(text))
    assert sorted(flag.rpartition("code=")[2] for flag in flags) == sorted(codes.split())


@pytest.mark.parametrize(
    "entry",
    [
        "9.0.a",
        "8",
        "native",
        "Native",
        "all-major",
        "Auto",
        "8.6+PTX+PTX",
        "8.0a",
        "9.0f",
        "12.10",
        "8.60",
        "8.5",
        "Hoper",
        "90-virtual",
    ],
)
def test_a_refusal_names_the_entry(entry):
    with pytest.raises(InputError) as refusal:
        parse_arch_list(f"7.5;{entry}")
    assert f'"{entry}"' in str(refusal.value)


@pytest.mark.parametrize("text", ["", " ", ";"])
def test_an_empty_list_is_refused(text):
    with pytest.raises(InputError, match="is empty"):
        parse_arch_list(text)


@given(
    st.text() | st.lists(st.sampled_from([*"0189.;, +af'\\", "PTX", "sm_", "Ada", "-real", "8.0", "12.0"])).map("".join)
)
def test_any_text_is_a_list_that_reads_back_or_a_refusal(text):
    try:
        archs = parse_arch_list(text)
    except InputError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert parse_arch_list(as_torch(archs)) == archs


@pytest.mark.parametrize(
    ("code", "gpu", "as_cubin", "as_ptx"),
    [
        ("8.0", 86, True, True),
        ("8.6", 80, False, False),
        ("8.6", 90, False, True),
        ("8.0", 87, False, True),
        ("8.7", 89, False, True),
        ("9.0a", 90, True, True),
        ("9.0a", 100, False, False),
        ("12.0a", 121, False, False),
        ("12.0f", 121, True, True),
        ("10.0f", 120, False, False),
        ("10.3f", 100, False, False),
    ],
)
def test_what_runs_where(code, gpu, as_cubin, as_ptx):
    (arch,) = parse_arch_list(code)
    assert (runs_on(arch, Arch(gpu)), runs_on(arch, Arch(gpu), as_ptx=True)) == (as_cubin, as_ptx)


def test_a_range_keeps_suffixes_and_ptx():
    assert as_torch(within_range(">=8.6, <12.0", parse_arch_list("8.0;8.6+PTX;9.0a;12.0"))) == "8.6+PTX;9.0a"


@pytest.mark.parametrize(
    ("spelling", "text"),
    [
        ("torch", "8.0;9.0a+PTX"),
        ("cmake", "80-real;90a"),
        (
            "gencode",
            "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=compute_90a "
            "-gencode=arch=compute_90a,code=sm_90a",
        ),
    ],
)
def test_the_command_spells_a_list_for_other_tools(spelling, text):
    assert ci_bot("archs", "9.0a+ptx,80", "--format", spelling).stdout == text + "\n"


def test_the_command_excludes_what_was_not_asked_for():
    macros = ci_bot("archs", "8.0;9.0a", "--format", "exclude-sm").stdout.split()
    assert {"-DEXCLUDE_SM_86", "-DEXCLUDE_SM_120"} <= set(macros)
    assert not {"-DEXCLUDE_SM_80", "-DEXCLUDE_SM_90"} & set(macros)


def test_the_command_refuses_with_status_2():
    done = ci_bot("archs", "native", "--json")
    assert (done.status, done.json["schema_version"]) == (2, 1)
    assert "native" in done.json["error"]["message"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [("Ampere+Tegra+PTX", "8.7+PTX"), ("kepler+tesla + ptx", "3.7+PTX"), ("Ampere+PTX", "8.0;8.6+PTX")],
)
def test_a_name_may_end_in_ptx(text, meant):
    assert parse_arch_list(text) == parse_arch_list(meant)
