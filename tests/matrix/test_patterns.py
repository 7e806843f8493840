"""Patterns that would hide files from a test runner are refused, or named in a warning."""

import pytest

from ci_bot.errors import InputError
from ci_bot.matrix.patterns import check_patterns
from ci_bot.matrix.schema import load_matrix
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.tree import Tree
from tests.matrix.planning import matrix_text

FILES = "tests/unit/test_a.py tests/integration/test_b.py tests/my_conftest.py tests/main.cpp setup.py k/a.cu README.md"
TREE = {
    **dict.fromkeys([*FILES.split(), "LICENSE"], "100644 1"),
    **dict.fromkeys(["k/linked", "k/alias.cu", "k/LICENSE"], "120000 1"),
    "k/vendored": "160000 1",
}


def warnings_of(keys, more=""):
    matrix = load_matrix(matrix_text(f"t: {{{keys}}}", more=more).encode())
    check_patterns(matrix, Tree(TREE))
    return "\n".join(matrix_warnings(matrix, Tree(TREE)))


def with_input(pattern, more=""):
    return warnings_of(f"test: pytest, inputs: [tests/unit, {pattern}]", more)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tests/integartion", "tests/integration"),
        ("tests/integartion/", "tests/integration"),
        ("tests/integartion/**", "tests/integration"),
        ("test/integrations", "tests/integration"),
        ("tests.integration", "tests/integration"),
        ("TESTS/INTEGRATION", "tests/integration"),
        ("'**/integraton'", "tests/integration"),
        ("tests/integartion/*.py", "tests/integration/test_b.py"),
        ("tests/*/tset_b*.py", "tests/integration/test_b.py"),
        ("tests/**/*.pyy", "tests/integration/test_b.py"),
        ("steup.py", "setup.py"),
    ],
)
def test_a_misspelt_input_is_refused_with_the_path_that_was_meant(typed, meant):
    with pytest.raises(InputError, match=f'arch_matrix.yaml:3: targets.t.inputs: .* would not see "{meant}"'):
        with_input(typed)


@pytest.mark.parametrize(
    ("pattern", "more"),
    [
        ("tests/benchmarks", ""),
        ("tests/intagretoin", ""),
        ("'**/conftest.py'", ""),
        ("'**/*.hpp'", ""),
        ("'*.rs'", ""),
        ("'*.cu'", ""),
        ("tests/units", ""),
        ("tests/integartion, '!tests/integration'", ""),
        ("tests/integartion", "ignore: tests/integration"),
    ],
)
def test_an_input_that_is_merely_absent_is_a_warning(pattern, more):
    assert f'"{pattern.split(",")[0].strip(chr(39))}" matches no file' in with_input(pattern, more)


@pytest.mark.parametrize(
    ("keys", "more", "cause"),
    [
        ("inputs: [tests]", "ignore: [tests]", '`ignore` hides all that "tests" names'),
        ("inputs: [k, tests/unit]", "ignore: '**/*.py'", '`ignore` hides all that "tests/unit" names'),
        ("inputs: [k/vendored/tests]", "ignore: k", "`ignore` hides all"),
        ("inputs: ['**', '!tests', tests/unit]", "", 'the ! patterns leave out all that "tests/unit" names'),
    ],
)
def test_an_input_that_is_hidden_whole_is_refused(keys, more, cause):
    with pytest.raises(InputError, match=cause):
        warnings_of(f"test: pytest, {keys}", more)


def test_an_input_that_is_hidden_in_part_is_as_meant():
    assert warnings_of("test: pytest, inputs: tests", "ignore: '**/*.cpp'") == ""


def test_an_input_in_a_submodule_that_is_not_checked_out_is_a_warning():
    assert "only the submodule" in with_input("k/vendored/tests")
    assert warnings_of("test: pytest, inputs: k/vendored/tests, checkout: {submodules: true}") == ""


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("sources: 'k/**/*.cu'", ["k/linked", "k/vendored"]),
        ("sources: 'k/**/*.cu', checkout: {submodules: true}", ["k/linked"]),
        ("sources: ['k/**/*.cu', '!k/linked', '!k/vendored/**']", []),
        ("sources: 'k/*.cu'", []),
    ],
)
def test_folders_that_sources_cannot_look_into_are_named(keys, named):
    warnings = warnings_of(keys)
    assert [path for path, entry in TREE.items() if f'"{path}"' in warnings] == named


def test_if_no_tests_needs_a_test():
    with pytest.raises(InputError, match="applies to `test` only"):
        warnings_of("sources: k/a.cu, if_no_tests: pass")


@pytest.mark.parametrize(
    ("target", "warning"),
    [
        ("test:\n    export THREADS=1\n    pytest tests", "YAML joins these lines"),
        ("test: make\n    ./check", "YAML joins these lines"),
        ("test: pytest tests\n    --junitxml out.xml\n    tests/more", ""),
        ("test: make &&\n    pytest tests", ""),
        ("test: >\n    THREADS=1\n    pytest tests", ""),
        ("env:\n    THREADS: 1\n    test: pytest", "sets a variable called test"),
        ("test:\n    python a.py --verbose\n    python b.py", "YAML joins these lines"),
        ("test:\n    python a.py\n    BLOCKING=1 python b.py", "YAML joins these lines"),
        ("test:\n    python a.py\n    tests/b.sh", "YAML joins these lines"),
        ("test: '# python b.py'", "all comments"),
        ("inputs: tests/**.py", 'write "tests/**/*.py"'),
        ("inputs: tests/**.cpp", ""),
        ("axes: {DTYPE: a}\n  env: {A: '${DTYEP}'}", 'Did you mean "DTYPE"?'),
        ("test:", "nothing after `test:`"),
        ("archs: '>=10.0'", "t is never built"),
        ("test: . /opt/venv/bin/activate; pip install $CI_BOT_IN/*.whl", "pip keeps a package"),
        ("test: python -m venv v; v/bin/pip install $CI_BOT_IN/*.whl", ""),
    ],
)
def test_valid_yaml_that_leaves_work_out_is_a_warning(target, warning):
    matrix = load_matrix(matrix_text(f"t:\n  sources: k/a.cu\n  {target}").encode())
    assert [warning in each for each in matrix_warnings(matrix, Tree(TREE))] == [True] * bool(warning)


def test_an_exclamation_mark_that_yaml_would_drop_is_refused():
    with pytest.raises(InputError, match=r'arch_matrix\.yaml:3: YAML reads the "!" as a tag'):
        warnings_of("test: ! grep -r printf k")
