"""What a job prints reaches a public comment, so secrets are hidden on the way."""

import pytest

from ci_bot.masking import Masker
from ci_bot.model.wire import to_json
from tests.support.project import kernel

# Put together here, so that no scanner takes this file for a leak.
TOKENS = [
    "gh" + "p_" + "a1" * 18,
    "gh" + "s_" + "B2" * 18,
    "github" + "_pat_11" + "c3_" * 27,
    "gh" + "s_12_eyJh.eyJp-x.Zm9v",
]
SECRET = "s3cr3t&<value>"


@pytest.mark.parametrize("token", TOKENS)
def test_githubs_tokens_are_known_by_their_shape(token):
    assert Masker()(f"url=https://x:{token}@host") == "url=https://x:***@host"


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "PGPASSWORD",
        "db_passwd",
        "OPENAI_APIKEY",
        "authTokenValue",
        "KEYS_2",
        "X_SECRETVALUE",
        "X_KEYID",
    ],
)
def test_a_value_is_hidden_if_its_name_says_so(name):
    assert Masker({name: "12345678"})("got 12345678.") == "got ***."


@pytest.mark.parametrize(
    "variables",
    [
        {"TOKENIZERS_PARALLELISM": "false"},
        {"TOKENIZER_PATH": "/data/llama"},
        {"KEYBOARD": "us-international", "MONKEY": "business as usual"},
        {"API_KEY": "1234567"},
    ],
)
def test_other_values_stay(variables):
    text = " ".join(variables.values())
    assert Masker(variables)(text) == text


@pytest.mark.parametrize(
    "script",
    [
        'echo "got $HF_TOKEN"',
        'printf "%0295d$HF_TOKEN\\n" 0',
        'printf "%070000d${HF_TOKEN:0:9}" 0; sleep 0.3; echo "${HF_TOKEN:9}"',
        'echo "$SSH_KEY"',
        'echo "$WITHHELD"',
        "echo \"<testsuite><testcase name='a'><failure>$(printf %0492d 0)s3cr3t&amp;&lt;value></failure></testcase>"
        '</testsuite>" > "$CI_BOT_OUT/junit.xml"',
        'ln -s nowhere "$CI_BOT_OUT/$HF_TOKEN"',
    ],
    ids=["plain", "where the tail is cut", "in two pieces", "several lines", "withheld", "JUnit", "a file's name"],
)
def test_no_secret_is_in_a_jobs_log_or_result(rig, monkeypatch, script):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    monkeypatch.setenv("SSH_KEY", "-----BEGIN-----\ns3cr3t-line-of-a-key\n-----END-----")
    monkeypatch.setenv("GITHUB_TOKEN", "s3cr3t-of-the-workflow")
    monkeypatch.setenv("WITHHELD", "s3cr3t-of-the-workflow")
    told = to_json(rig.test(f"{script}\nfalse")).decode() + "\n".join(rig.log())
    assert ("s3cr" in told, "***" in told) == (False, True)


def test_nor_in_what_a_compiler_says(rig, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "s3cr3t_value")
    rig.project.write({"k.cu": kernel(body="s3cr3t_value;")})
    (result,) = rig.run("k: {sources: k.cu, compiler: nvrtc}")
    assert 'identifier "***" is undefined' in result.problems[0].message
    assert "s3cr" not in "\n".join(rig.log("k-sm_90"))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("assert 'Bearer hf_Qm...7890.abcdefXYZ' == 1", "assert 'Bearer ***...***' == 1"),
        ("Error: hf_QmadeUp1234567890... and hf_QmadeUp…", "Error: ***... and ***…"),
        ("hf_QmadeUp1234567890.abcdefXYZ...", "***..."),
        ("hf_...XYZ, hf_Qmother... and ......", "hf_...XYZ, hf_Qmother... and ......"),
    ],
)
def test_what_is_left_of_a_secret_beside_an_ellipsis_is_masked(text, masked):
    assert Masker(declared=["hf_QmadeUp1234567890.abcdefXYZ"])(text) == masked
