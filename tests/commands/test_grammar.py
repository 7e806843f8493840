"""Comments as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_bot.commands.grammar import FOREIGN_FLAGS, VERBS
from ci_bot.commands.parse import parse_comment
from ci_bot.commands.scope import ScopeNames
from ci_bot.commands.types import Refusal


def parse(body):
    return parse_comment(body, "/bot")


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("/bot run", "/bot run"),
        ("  /bot run\r\n", "/bot run"),
        ("/Bot Run", "/bot run"),
        ("\ufeff/bot\u00a0run\u200b", "/bot run"),
        ("／bot\u3000run", "/bot run"),
        ("/bot run --disable-fail-fast", "/bot run --disable-fail-fast"),
        ("/bot run —disable-fail-fast", "/bot run --disable-fail-fast"),
        ("/bot run –Disable_Fail_Fast", "/bot run --disable-fail-fast"),
        ("/bot run -reuse-test", "/bot run --reuse-test"),
        ("/bot run --reuse-test 1234", "/bot run --reuse-test 1234"),
        ("Rebased; let's try again.\n\n/bot run --disable-fail-fast\n\nThat's all.", "/bot run --disable-fail-fast"),
        ("Rebased.\n/bot run\nThanks!", "/bot run"),
        ("- fixed the test\n/bot run", "/bot run"),
        ("/bot run\n---\nSent from my phone", "/bot run"),
        ("/bot run\r\n\r\nOn Friday, ci-bot wrote:\r\n> /bot kill\r\n", "/bot run"),
        ('<img src="before.png">\n/bot run', "/bot run"),
        ("One ` is no span.\n/bot run", "/bot run"),
        ("/bot run --arch=8.0", "/bot run --archs 8.0"),
        ("/bot run --archs 8.0 9.0a", '/bot run --archs "8.0 9.0a"'),
        ("/bot run --archs 8.0 --archs 9.0a", "/bot run --archs 8.0,9.0a"),
        ("/bot kill", "/bot kill"),
        ("/bot cancel", "/bot kill"),
        ("/bot STOP", "/bot kill"),
        ("/bot reuse-pipeline", "/bot reuse-pipeline"),
        ("/bot status", "/bot status"),
        ("/bot help", "/bot help"),
        ("/bot -h", "/bot help"),
        ("/bot", "/bot help"),
        ("/bot kill --help", "/bot help"),
    ],
)
def test_a_command_however_it_is_typed(body, line):
    assert parse(body).line == line
    assert parse(body) == parse(line)


@pytest.mark.parametrize(
    ("flags", "fail_fast", "reuse", "is_experiment"),
    [
        ("", True, True, False),
        ("--disable-fail-fast", False, True, False),
        ("--post-merge", False, True, False),
        ("--disable-reuse-test", True, False, False),
        ("--dump sass,ptx", True, False, False),
        ("--detailed-log", True, False, False),
        ("--skip-test", True, True, True),
        ("--compiler NVRTC", True, True, True),
        ("--enable kernel_lineinfo", True, True, True),
        ("--disable fma", True, True, True),
    ],
)
def test_what_the_flags_of_run_mean(flags, fail_fast, reuse, is_experiment):
    command = parse(f"/bot run {flags}")
    assert (command.fail_fast, command.reuse, command.options.is_experiment) == (fail_fast, reuse, is_experiment)


@pytest.mark.parametrize(
    "value",
    ['"*-sm_80, *-sm_90a"', "*-sm_80,*-sm_90a", "*-sm_80, *-sm_90a", '"*-sm_80", "*-sm_90a"', "“*-sm_80 *-sm_90a”"],
)
def test_globs_keep_their_stars(value):
    assert parse(f"/bot run --stage-list {value}").job_patterns == ("*-sm_80", "*-sm_90a")


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ('"docs only"', "docs only"),
        ("“docs only”", "docs only"),
        ("„docs only“", "docs only"),
        ("'docs only'", "docs only"),
        ("docs only", "docs only"),
        ("it's only docs", "it's only docs"),
        ('"it\'s test_a[fp8] in tools/bot/, again"', "it's test_a[fp8] in tools/bot/, again"),
        ('"breaks with --use_fast_math"', "breaks with --use_fast_math"),
        ('"--help"', "--help"),
        ('"the \\"slow\\" test"', 'the "slow" test'),
    ],
)
def test_a_reason_is_kept_as_typed(typed, reason):
    command = parse(f"/bot skip --comment {typed}")
    assert (command.verb, command.reason, parse(command.line).reason) == ("skip", reason, reason)


@pytest.mark.parametrize(
    "body",
    [
        " \n",
        "`/bot run` should restart it",
        "> /bot run\n\nDid that work?",
        "> You could try\n/bot run",
        '```\n/bot skip --comment "x"\n```',
        "~~~\n/bot run",
        "    /bot run",
        "<!--\n/bot run\n-->",
        "Hidden <!--\n/bot run\n--> from readers",
        "Type `\n/bot run\n` for that",
        "<pre>\n/bot run\n</pre>",
        "You can type /bot run here.",
        "- /bot run",
        "/botanist run",
        "/bot/tools/run.py is broken",
    ],
)
def test_talk_about_a_command_is_no_command(body):
    assert parse(body) is None


@pytest.mark.parametrize(
    ("body", "cause", "paste"),
    [
        ("/bot rnu", 'Did you mean "run"?', "/bot run"),
        ("/bot run --archs 8.0 --disable-failfast", "--disable-fail-fast", "/bot run --archs 8.0 --disable-fail-fast"),
        ("/bot skip", "--comment", '/bot skip --comment "the reason"'),
        ('/bot skip --comment ""', "--comment", '/bot skip --comment "the reason"'),
        ("/bot skip --comment fails with -O3", "in quotes", "/bot help"),
        ("/bot skip docs only", "not a flag", '/bot skip --comment "docs only"'),
        ('/bot run --skip "flaky"', "`skip` is a command", "/bot skip --comment flaky"),
        ('/bot run --stage-list ""', "--stage-list", "/bot run"),
        ("/bot run --disable-fail-fast please", "takes no value", "/bot run --disable-fail-fast"),
        ("/bot run --tier a --tier b", "twice", "/bot run"),
        ("/bot run --tier a --post-merge", "do not go together", "/bot run --post-merge"),
        ("/bot run --archs native", "native", "/bot help"),
        ("/bot run --dump everything", "sass", "/bot help"),
        ('/bot skip --comment "never closed', "never closed", "/bot help"),
        ('/bot skip --comment "' + '\\"x' * 600, "never closed", "/bot help"),
        ("/bot status --archs 8.0", "takes none", "/bot status"),
        ("/bot run\n/bot kill", "one command", "/bot run"),
        ("/bot run " + "-" * 3000, "longer than 2000", "/bot help"),
    ],
)
def test_a_refusal_gives_the_cause_and_a_line_that_works(body, cause, paste):
    with pytest.raises(Refusal) as refused:
        parse(body)
    assert cause in refused.value.cause
    assert refused.value.paste == paste
    assert parse(paste)


NAMES = ScopeNames(["moe", "attention"], ["moe-sm_80", "attention-sm_80"], ["nightly"], ["h100"])


@pytest.mark.parametrize(
    ("body", "paste"),
    [
        ("run moe", "run --stage-list moe"),
        ("run `MoE`, attention please.", "run --stage-list moe,attention"),
        ("run meo", "run --stage-list moe"),
        ("run atention", "run --stage-list attention"),
        ("run moe-sm_80", "run --stage-list moe-sm_80"),
        ("run moe-*", 'run --stage-list "moe-*"'),
        ("run moe on sm_90a", "run --stage-list moe --archs 9.0a"),
        ("run 8.0", "run --archs 8.0"),
        ("run nightly", "run --tier nightly"),
        ("run H100", "run --gpu-type h100"),
        ("run moe --archs 8.0 --archs 9.0", "run --archs 8.0,9.0 --stage-list moe"),
        ("run moe --stage-list attention", "run --stage-list attention,moe"),
        ("run --disable-fail-fast moe", "run --disable-fail-fast --stage-list moe"),
        ("run --reuse-test moe", "run --reuse-test --stage-list moe"),
        ("run --target moe", "run --stage-list moe"),
        ("run --moe", "run --stage-list moe"),
        ("run please --archs 8.0", "run --archs 8.0"),
        ("run again", "run"),
        ("skip moe", 'skip --stage-list moe --comment "the reason"'),
        ("skip docs only", 'skip --comment "docs only"'),
    ],
)
def test_jobs_that_are_named_without_a_flag_stay_in_the_line_to_paste(body, paste):
    with pytest.raises(Refusal) as refused:
        parse_comment(f"/bot {body}", "/bot", lambda: NAMES)
    assert refused.value.paste == f"/bot {paste}"
    assert parse(refused.value.paste)


@pytest.mark.parametrize("flag", FOREIGN_FLAGS)
def test_another_bots_flag_is_refused_by_name(flag):
    with pytest.raises(Refusal) as refused:
        parse(f"/bot run {flag}")
    assert flag in refused.value.cause
    assert parse(refused.value.paste).verb == "run"


def test_another_prefix():
    assert parse_comment("/gpu run", "/gpu").line == "/gpu run"
    assert parse_comment("/bot run", "/gpu") is None


PIECES = [
    *(rule.verb for rule in VERBS),
    *(flag.name for rule in VERBS for flag in rule.flags),
    *["/bot", "8.0", "sass", "*", '"', "'", "“", "”", "\\", "=", "—", ",", "\n", "> ", "```", "<!--", "-->", "`", ""],
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12), st.sampled_from([" ", ""]))
def test_any_text_is_a_command_or_none_or_a_refusal(pieces, glue):
    try:
        command = parse("/bot " + glue.join(pieces))
    except Refusal as refusal:
        assert refusal.cause
        assert refusal.paste.startswith("/bot")
    else:
        assert command is None or command.line.startswith(f"/bot {command.verb}")
