"""`--only-gpu-tests-skip`: in CI every tool is installed, so any other skip is a test that silently did not run."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--only-gpu-tests-skip", action="store_true", help="fail a test that skips, unless it needs a GPU")


def _refuse(report, config):
    if report.skipped and config.getoption("--only-gpu-tests-skip"):
        report.outcome = "failed"
        report.longrepr = f"Only GPU tests may skip here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _refuse(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse((yield), collector.config)
