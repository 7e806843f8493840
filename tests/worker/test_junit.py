"""Failed tests by name, from XML that nobody vouches for."""

import pytest

from ci_bot.model.result import FailedTest
from ci_bot.worker import junit
from tests.worker.rig import said, warned

PYTEST = """<?xml version="1.0" encoding="%s"?>
<testsuites><testsuite name="pytest">
  <testcase classname="tests.test_gemm" name="test_ok"><system-out>fine</system-out></testcase>
  <testcase classname="tests.test_gemm" name="test_größe[64]"><failure message="assert 1 == 2">…</failure></testcase>
  <testcase classname="" name="tests.test_sort"><error>  ImportError\n</error><system-err/></testcase>
  <testcase name="later"><skipped/></testcase>
  <testcase classname="ctest" name="ctest"><failure/></testcase>
  <testcase name="passed on its second try"><flakyFailure message="once"/></testcase>
</testsuite></testsuites>
"""
FAILED = [
    FailedTest("tests.test_gemm.test_größe[64]", "assert 1 == 2"),
    FailedTest("tests.test_sort", "ImportError"),
    FailedTest("ctest", ""),
]
ONE_FAILURE = '<testcase name="a"><failure/></testcase>'


def read(tmp_path, *contents):
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.xml").write_bytes(content.encode() if isinstance(content, str) else content)
    return junit.read_reports(tmp_path, [f"{number}.xml" for number in range(len(contents))])


@pytest.mark.parametrize(
    "content",
    [
        PYTEST % "utf-8",
        "\ufeff" + (PYTEST % "utf-8").replace("\n", "\r\n"),
        (PYTEST % "utf-16").encode("utf-16"),
        (PYTEST % "utf-8").replace("<testsuites>", '<testsuites xmlns="urn:junit">'),
    ],
    ids=["plain", "windows", "utf-16", "namespace"],
)
def test_failures_and_errors_are_named(tmp_path, content):
    report = read(tmp_path, content)
    assert (report.failed, report.tests, report.warnings) == (FAILED, 6, [])


def test_xml_of_another_kind_is_passed_over(tmp_path):
    assert read(tmp_path, f"<coverage>{ONE_FAILURE}</coverage>") == junit.Report()


@pytest.mark.parametrize(
    "content",
    [
        "",
        b"\xff\x00\xfe",
        '<?xml version="1.0" encoding="klingon"?><testsuite/>',
        '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite>&b;</testsuite>',
        '<!DOCTYPE a [<!ENTITY a SYSTEM "0.xml">]><testsuite>&a;</testsuite>',
        "<testsuite>" * 100_000,
        "<testsuite>" + "<a/>" * (junit.MAX_ELEMENTS + 1),
        "<testsuite/>" + " " * junit.MAX_BYTES,
    ],
    ids=["empty", "binary", "encoding", "entities", "external", "deep", "many", "large"],
)
def test_a_bad_file_is_one_warning_and_the_others_are_read(tmp_path, content):
    report = read(tmp_path, content, f"<testsuite>{ONE_FAILURE}</testsuite>")
    assert [warning.path for warning in report.warnings] == ["0.xml"]
    assert report.failures == 1


def test_a_file_that_was_cut_off_gives_what_it_has(tmp_path):
    assert read(tmp_path, f"<testsuite>{ONE_FAILURE}<testcase na").failed == [FailedTest("a", "")]


def test_names_messages_and_their_number_are_bounded(tmp_path):
    case = f'<testcase name="{"n" * 900}"><failure message="{"m" * 900}"/></testcase>'
    report = read(tmp_path, f"<testsuite>{case * 1200}</testsuite>")
    assert report.failed == [FailedTest("n" * 500, "m" * 500)] * 1000
    assert "1000 of the 1200" in warned(report)


def test_a_run_in_which_every_test_was_skipped_is_pointed_out(tmp_path):
    assert "every test was skipped" in warned(read(tmp_path, "<testsuite><testcase><skipped/></testcase></testsuite>"))


@pytest.mark.parametrize(("end", "words"), [("false", "exit status 1"), ("true", "its XML lists 3 as failed")])
def test_failures_in_the_xml_fail_the_job_whatever_its_exit_status(rig, end, words):
    rig.project.write({"report": PYTEST % "utf-8"})
    result = rig.test(f'mkdir "$CI_BOT_OUT/unit"; cp report "$CI_BOT_OUT/unit/report.xml"; {end}')
    assert (result.state, list(result.failed_tests)) == ("failed", FAILED)
    assert words in said(result)


def test_a_report_that_replaces_the_builds_is_read(rig):
    rig.project.write({"report": PYTEST % "utf-8"})
    result = rig.test('cp report "$CI_BOT_OUT/junit.xml"', "command: echo '<testsuite/>' > $CI_BOT_OUT/junit.xml")
    assert (result.state, list(result.failed_tests)) == ("failed", FAILED)


def test_links_and_pipes_are_not_read(rig):
    rig.project.write({"report": PYTEST % "utf-8"})
    result = rig.test('mkfifo "$CI_BOT_OUT/pipe.xml"; ln -s "$PWD/report" "$CI_BOT_OUT/link.xml"')
    assert (result.state, result.failed_tests) == ("passed", ())
