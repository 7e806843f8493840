"""The debug log: what turns it on, where it goes, and what never appears in it."""

import contextlib
import io
import logging
import re
import signal

import pytest

from ci_bot.cli import archs
from ci_bot.cli.main import main
from ci_bot.cli.output import CommandOutput
from tests.support.github.scene import FILES, GitHub

LOG = logging.getLogger("ci_bot.example")


@pytest.fixture
def logged(monkeypatch):
    """Calls a function as the body of a subcommand, in this process, and returns what came on standard error."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(body, flags=("-v",)):
        def run(_):
            body()
            return CommandOutput("", {})

        monkeypatch.setattr(archs, "run", run)
        with contextlib.redirect_stderr(io.StringIO()) as stderr:
            assert main(["archs", *flags]) == 0
        return stderr.getvalue()

    return call


@pytest.mark.parametrize(
    ("arguments", "env"),
    [(["-v", "plan"], {}), (["plan", "--verbose"], {}), (["plan"], {"RUNNER_DEBUG": "1"})],
)
def test_the_log_shows_git_commands_and_leaves_the_json_clean(project, arguments, env):
    done = project.write(FILES).run(*arguments, "--json", env=env)
    assert (done.status, bool(done.json["jobs"])) == (0, True)
    assert "git: Running `git write-tree` in " in done.stderr
    assert all(line.startswith("ci-bot: debug: ") for line in done.stderr.splitlines())


@pytest.mark.parametrize("env", [{}, {"RUNNER_DEBUG": ""}, {"RUNNER_DEBUG": "0"}])
def test_nothing_is_logged_unless_it_is_asked_for(project, env):
    done = project.write(FILES).run("plan", env=env)
    assert (done.status, done.stderr) == (0, "")


def test_a_workflow_step_logs_under_debug_logging(monkeypatch):
    monkeypatch.setenv("RUNNER_DEBUG", "1")
    with GitHub() as github:
        planned = github.open_pull({"README.md": "Other words."}).comment("/bot run").planned
        tokens = list(github.repo.tokens)
    assert "runs `event`" in planned.stderr
    assert len(re.findall(r": (?:GET|POST|PATCH) \S+: ok in ", planned.stderr)) == len(planned.requests) > 0
    assert re.search(r"gemm-sm_80 \(\w+\) starts: no earlier result was found", planned.stderr)
    assert re.search(r"Setting gpu-ci on \w+ to pending: Running 2 jobs", planned.stderr)
    assert tokens
    assert not [token for token in tokens if token in planned.stderr]


@pytest.mark.parametrize("secret", ["value-of-the-variable", "ghp_" + "a1" * 18])
def test_no_token_comes_out(logged, monkeypatch, caplog, secret):
    monkeypatch.setenv("GITHUB_TOKEN", "value-of-the-variable")

    def body():
        LOG.debug("Sending %s.", secret)
        LOG.debug("It failed.", exc_info=ValueError(secret))
        LOG.debug("A mistake: %d.", secret)

    text = logged(body)
    assert secret not in text + caplog.text
    assert "Sending ***." in text
    assert "ValueError: ***" in text
    assert "The values do not fit the message 'A mistake: %d.'" in text


def test_no_line_is_a_workflow_command(logged):
    text = logged(lambda: LOG.debug("Reading %s.", "a\n::error::b\n  ::add-mask::c\r::error::d ##[error]e \x1b[2J"))
    assert "Reading a" in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert "##[" not in text
    assert "\x1b" not in text


def test_libraries_stay_silent(logged):
    libraries = [logging.getLogger(name) for name in ("httpx", "httpcore", "urllib3", "github")]
    assert "a header" not in logged(lambda: [library.debug("a header") for library in libraries])


def test_each_call_logs_once_to_its_own_standard_error(logged):
    texts = [logged(lambda: LOG.debug("Hello."), flags) for flags in (["-v"], ["-v"], [])]
    assert [text.count("Hello.") for text in texts] == [1, 1, 0]
    assert not logging.getLogger("ci_bot").handlers


def test_a_call_inside_another_neither_doubles_nor_ends_the_log(logged):
    def body():
        assert logged(lambda: LOG.debug("Inner.")).count("Inner.") == 1
        LOG.debug("Outer.")

    assert logged(body).count("Outer.") == 1
