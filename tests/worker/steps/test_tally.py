"""A `test` that exits with 0 and has run no test, with the real test runners."""

import shutil
import sys

import pytest

from tests.worker.rig import said, warned

PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"
UNITTEST = f"{sys.executable} -m unittest"
XML = '"$CI_BOT_OUT/junit.xml"'
FILES = {
    "none/CTestTestfile.cmake": "",
    "disabled/CTestTestfile.cmake": "add_test(a true)\nset_tests_properties(a PROPERTIES DISABLED TRUE)\n",
    "skipped/CTestTestfile.cmake": "add_test(a false)\nset_tests_properties(a PROPERTIES SKIP_RETURN_CODE 1)\n",
    "passing/CTestTestfile.cmake": "add_test(a true)\n",
    "test_skipped.py": "import pytest\ndef test_a(): pytest.skip('no GPU')\n",
    "test_expected.py": "import pytest\n@pytest.mark.xfail\ndef test_a(): assert False\n",
    "test_passing.py": "def test_a(): pass\n",
    "test_failing.py": "def test_a(): assert False\n",
    "failing/CTestTestfile.cmake": "add_test(a false)\n",
    "classes.py": """\
        import unittest
        class NoGpu(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("no GPU")
            def test_a(self): pass
        class Passing(unittest.TestCase):
            def test_a(self): pass
        class Failing(unittest.TestCase):
            def test_a(self): self.fail()
        """,
    "skipping.py": """\
        import os, unittest
        class Quiet(unittest.TestCase):
            def test_a(self): self.skipTest("no GPU")
        class Probing(unittest.TestCase):
            def test_a(self):
                os.write(2, b"looking for nvcc ... ok\\n")
                self.skipTest("no GPU")
        class ProbingFirst(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                os.write(2, b"ok\\n")
                raise unittest.SkipTest("no GPU")
            def test_a(self): pass
        """,
    "talking.py": """\
        import os, unittest
        class Passing(unittest.TestCase):
            def test_a(self):
                "With a docstring, unittest -v prints the result on a later line than the name."
                os.write(2, b"some output\\n")
        """,
    "failing.log": "[==========] 2 tests from 1 test suite ran. (3 ms total)\n[  FAILED  ] 1 test, listed below:\n",
    "brief.log": "[  FAILED  ] A.b (0 ms)\n[==========] 2 tests from 1 test suite ran. (3 ms total)\n",
    # Before Python 3.11, unittest -v gives no name to a class that skips itself.
    "old.log": f"test_a (m.Passing) ... ok\nskipped 'no GPU'\n\n{'-' * 70}\nRan 1 test in 0.001s\n\nOK (skipped=1)\n",
    "empty.xml": "<testsuites><testsuite tests='0'/></testsuites>",
    # As googletest writes them.
    "disabled.xml": '<testsuites><testsuite><testcase status="notrun" result="suppressed"/></testsuite></testsuites>',
    "filtered.log": "[==========] 0 tests from 0 test suites ran. (0 ms total)\n[  PASSED  ] 0 tests.\n",
    "passing.log": "[==========] 2 tests from 1 test suite ran. (3 ms total)\n[  PASSED  ] 2 tests.\n",
}
FOUND_NONE = [
    "ctest --test-dir none",
    "ctest --test-dir passing -R misspelt",
    "ctest --test-dir passing; ctest --test-dir none",
    f"ctest --test-dir none --output-junit {XML}",
    f"cp empty.xml {XML}",
    f"{PYTEST} test_passing.py -k misspelt --junitxml {XML} || true",
    f"{sys.executable} -m unittest discover none || true",
    "cat filtered.log",
    "echo This program contains tests written using Google Test. You can use the",
    "ctest --test-dir passing -L gpu --no-tests=ignore",
    "ctest --test-dir passing -N",
    f"{PYTEST} test_passing.py -k misspelt || [ $? = 5 ]",
    f"{PYTEST} none || [ $? = 5 ]",
]
RAN_NONE = [
    "ctest --test-dir disabled",
    f"ctest --test-dir disabled --output-junit {XML}",
    f"ctest --test-dir skipped --output-junit {XML}",
    f"{PYTEST} test_skipped.py --junitxml {XML}",
    f"{PYTEST} test_skipped.py --color yes",
    f"{PYTEST} -q test_skipped.py",
    f"cp disabled.xml {XML}",
    f"{PYTEST} test_passing.py --collect-only -q",
    f"{UNITTEST} classes.NoGpu",
    "cat passing.log; echo '[  SKIPPED ] 2 tests.'",
    # Other output can look like unittest's marks for a pass, which are "ok" and a dot.
    f"echo ok; {UNITTEST} skipping.Quiet",
    f"echo ...; {UNITTEST} skipping.Quiet",
    f"echo 'checking for nvcc ... ok'; {UNITTEST} -v classes.NoGpu",
    f"printf ...; {UNITTEST} classes.NoGpu",
    f"{UNITTEST} skipping.Probing",
    f"{UNITTEST} -v skipping.Probing",
    f"{UNITTEST} -v skipping.Quiet skipping.ProbingFirst",
]
RAN_SOME = [
    "true",
    "ctest --test-dir disabled; ctest --test-dir passing",
    f"{PYTEST} test_skipped.py test_passing.py",
    f"{PYTEST} test_expected.py --junitxml {XML}",
    f'cp empty.xml "$CI_BOT_OUT"; {PYTEST} test_passing.py --junitxml {XML}',
    "cat filtered.log passing.log",
    "ctest --test-dir passing -N; ctest --test-dir passing",
    f"{UNITTEST} classes.NoGpu classes.Passing",
    f"{UNITTEST} -v classes.NoGpu classes.Passing",
    f"{UNITTEST} talking.Passing classes.NoGpu",
    f"{UNITTEST} -v talking.Passing classes.NoGpu skipping.Probing",
    f"{UNITTEST} classes.Passing; {UNITTEST} skipping.Quiet",
    "cat old.log",
    "echo '1 passed, 2 subtests passed in 61.00s (0:01:01)'; cat filtered.log",
    "echo '3 kernels in 0.5s'",
]


@pytest.fixture
def run(rig):
    def run(script, keys=""):
        if "ctest" in script and not shutil.which("ctest"):
            pytest.skip("CMake is not installed")
        rig.project.write(FILES)
        return rig.test(script, keys)

    return run


@pytest.mark.parametrize("script", FOUND_NONE)
def test_finding_no_test_fails_unless_the_target_allows_it(run, script):
    result = run(script)
    assert (result.state, "`if_no_tests: pass`" in said(result)) == ("failed", True)
    allowed = run(script, "if_no_tests: pass")
    assert (allowed.state, allowed.ran_no_test) == ("passed", ";" not in script)


@pytest.mark.parametrize("script", RAN_NONE)
def test_skipping_every_test_passes_as_not_tested_unless_the_target_forbids_it(run, script):
    result = run(script)
    assert (result.state, result.ran_no_test, "every test was skipped" in warned(result)) == ("passed", True, True)
    assert "every test was skipped" in said(run(script, "if_no_tests: fail"))


@pytest.mark.parametrize("script", RAN_SOME)
def test_one_test_that_ran_is_enough(run, script):
    result = run(script, "if_no_tests: fail")
    assert (result.state, result.ran_no_test, result.warnings) == ("passed", False, ())


def test_allowing_no_tests_excuses_no_failure(run):
    assert run(f"cp empty.xml {XML}; exit 5", "if_no_tests: pass").state == "failed"


@pytest.mark.parametrize(
    "failing",
    [
        f"{PYTEST} test_failing.py",
        "ctest --test-dir failing",
        f"{UNITTEST} classes",
        "! cat failing.log",
        "! cat brief.log",
    ],
)
def test_a_failure_whose_status_bash_loses_is_found_in_the_log(run, failing):
    assert "the test exited with status 0, but its log says" in said(run(f"{failing} && cd ..\necho done"))
    retried = run(f"{failing} || {PYTEST} test_passing.py")
    assert (retried.state, "Unless that was retried" in warned(retried)) == ("passed", True)
