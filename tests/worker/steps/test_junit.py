"""A job names its failed tests from JUnit XML, which may be damaged or huge."""

import pytest

from ci_bot.model.result import FailedTest
from ci_bot.worker.steps.run_test import junit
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


@pytest.mark.parametrize(
    "content",
    [f"<coverage>{ONE_FAILURE}</coverage>", "<!-- <testsuite> --><Site><cut", "Some notes", b"\xff\x00\xfe"],
)
def test_xml_of_another_kind_is_passed_over(tmp_path, content):
    assert read(tmp_path, content) == junit.JunitSummary()


@pytest.mark.parametrize(
    "content",
    [
        "",
        '<?xml version="1.0"?>\n<tests',
        "<testsuite><testcase name='a'/>",
        "running 3 tests\n<testsuite/>",
        '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite>&b;</testsuite>',
        '<!DOCTYPE a [<!ENTITY a SYSTEM "0.xml">]><testsuite>&a;</testsuite>',
        "<testsuite>" * 100_000,
        "<testsuite>" + "<a/>" * (junit.MAX_ELEMENTS + 1),
    ],
    ids=["empty", "only begun", "cut off", "after noise", "entities", "external", "deep", "many"],
)
def test_a_report_that_cannot_be_read_is_named_and_the_others_are_read(tmp_path, content):
    report = read(tmp_path, content, f"<testsuite>{ONE_FAILURE}</testsuite>")
    assert [problem.path for problem in report.unread] == ["0.xml"]
    assert report.failures == 1


@pytest.mark.parametrize(("root", "unread"), [("testsuite", ["0.xml"]), ("coverage", [])])
def test_only_reports_count_toward_the_limit_of_size(tmp_path, root, unread):
    with (tmp_path / "0.xml").open("w") as file:
        file.write(f"<{root}/>")
        file.truncate(junit.MAX_BYTES + 1)
    assert [problem.path for problem in junit.read_reports(tmp_path, ["0.xml"]).unread] == unread


def test_a_failure_in_the_last_of_thousands_of_reports_is_found(tmp_path):
    passes = ['<testsuite><testcase name="ok"/></testsuite>'] * 3000
    report = read(tmp_path, *passes, f"<testsuite>{ONE_FAILURE}</testsuite>")
    assert (report.tests, report.failures, report.unread) == (3001, 1, [])


@pytest.mark.parametrize(
    ("declared", "stray", "shown"),
    [
        ("utf-8", b"\xe9", "é"),
        ("ISO-8859-1", b"\xe9", "é"),
        ("klingon", b"e", "e"),
        ("utf-8", b"\x1b\x00", "??"),
        ("utf-8", b"&#27;&#x0;&#10;", "??\n"),
    ],
)
def test_stray_bytes_do_not_stop_the_reading(tmp_path, declared, stray, shown):
    case = b'<testcase name="a"><failure>caf%s!</failure></testcase>' % stray
    report = read(
        tmp_path, b'\n<?xml version="1.0" encoding="%s"?><testsuite>%s</testsuite>' % (declared.encode(), case)
    )
    assert (report.failed, report.unread) == ([FailedTest("a", f"caf{shown}!")], [])


def test_the_failure_of_a_suite_itself_counts(tmp_path):
    suite = '<testsuite name="db"><testcase name="ok"/><error message="no connection"/></testsuite>'
    assert read(tmp_path, f"<testsuites>{suite}</testsuites>").failed == [FailedTest("db", "no connection")]


@pytest.mark.parametrize("name", ["junit.xml", "RESULTS.XML"])
def test_a_report_that_cannot_be_read_fails_the_job_by_name(rig, name):
    result = rig.test(f"""echo '<testsuite><testcase name="a"/><testca' > "$CI_BOT_OUT/{name}" """)
    assert (result.state, f"{name}: this JUnit report cannot be read" in said(result)) == ("failed", True)


def test_a_file_that_was_cut_off_gives_what_it_has(tmp_path):
    assert read(tmp_path, f"<testsuite>{ONE_FAILURE}<testcase na").failed == [FailedTest("a", "")]


def test_names_messages_and_their_number_are_bounded(tmp_path):
    case = f'<testcase name="{"n" * 900}"><failure message="{"m" * 900}"/></testcase>'
    report = read(tmp_path, f"<testsuite>{case * 1200}</testsuite>")
    assert report.failed == [FailedTest("n" * 500, "m" * 500)] * 1000
    assert "1000 of the 1200" in warned(report)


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
    assert (result.state, result.failed_tests) == ("failed", ())
    assert "link.xml: removed from CI_BOT_OUT unread" in said(result)
    assert "latest.log: removed" in warned(rig.test('ln -s "$PWD/report" "$CI_BOT_OUT/latest.log"'))


def test_a_suite_under_another_root_is_read(tmp_path):
    assert read(tmp_path, f"<testrun><testsuite>{ONE_FAILURE}</testsuite></testrun>").failures == 1
