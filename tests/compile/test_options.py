import pytest

from ci_bot.errors import InputError
from ci_bot.model.job import BuildOptions
from ci_bot.options import OPTIONS, options_from_environment, parse_options
from tests.support.project import ROOT


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        (" , ", {}),
        ("kernel_debug,", {"kernel_debug": ()}),
        ("Kernel-Debug  kernel_lineinfo()\r\n", {"kernel_debug": (), "kernel_lineinfo": ()}),
        ("warn_register_spill(8), warn_register_spill ( 016 )", {"warn_register_spill": ("16",)}),
    ],
)
def test_a_set_as_people_type_it(text, chosen):
    assert parse_options("enable", text) == chosen


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kernel_lineinf", 'Did you mean "kernel_lineinfo"? Choose from: kernel_lineinfo, kernel_debug, warn_'),
        ("zzz", '"zzz". Choose from: kernel_lineinfo'),
        ("fma", "It belongs to disable."),
        ("kernel_debug(1)", "takes no argument"),
        ("warn_register_spill(a,b)", "is not a number of bytes"),
        ("warn_register_spill(8", "is not a list of options"),
        ("kernel_debug," * 1000, "longer than 4096 characters"),
    ],
)
def test_a_refusal_gives_the_remedy(text, said):
    with pytest.raises(InputError) as refusal:
        parse_options("enable", text)
    assert said in str(refusal.value)


def test_the_environment():
    assert options_from_environment({"CI_BOT_COMPILE_MODE": "", "CI_BOT_DUMP": ""}) == BuildOptions()
    environ = {"CI_BOT_COMPILE_MODE": "NVRTC ", "CI_BOT_DUMP": "ptx", "CI_BOT_DISABLE": "fma"}
    assert options_from_environment(environ) == BuildOptions("nvrtc", dump={"ptx": ()}, disable={"fma": ()})


@pytest.mark.parametrize(("variable", "valid"), [("CI_BOT_COMPILE_MODE", "nvcc, nvrtc"), ("CI_BOT_DUMP", "ptx, sass")])
def test_a_bad_variable_is_named(variable, valid):
    with pytest.raises(InputError, match=f'^{variable}: unknown .*"clang".*{valid}'):
        options_from_environment({variable: "clang"})


def test_the_manual_has_every_option():
    manual = (ROOT / "docs/comments.md").read_text()
    for option in OPTIONS:
        assert f"| `--{option.kind} {option.name}` | {option.help} |" in manual
