from hypothesis import given
from hypothesis import strategies as st
from wcmatch import glob

from ci_bot import globs

FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.NEGATE


def joined(names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


PATHS = st.sets(joined(["a", "ab", "a.cu", ".h", "b", "[a]", "é"])).map(sorted)
PATTERNS = joined(["a", "a*", "a**", "*", "**", "*.cu", "?b", "[ab]", "[!a]", "\\[a\\]", "b", "é"])


@given(st.lists(PATTERNS, min_size=1, max_size=3), st.lists(PATTERNS, max_size=2), PATHS)
def test_the_shortcuts_select_what_the_library_alone_would(wanted, unwanted, paths):
    patterns = [*wanted, *(f"!{pattern}" for pattern in unwanted)]
    assert globs.select(patterns, paths) == glob.globfilter(paths, patterns, flags=FLAGS)


def test_a_folders_name_stands_for_that_folder_only():
    paths = ["docs.cu", "docs/a.md", "src/docs/a.cu"]
    assert globs.select(globs.with_contents(["docs"]), paths) == ["docs/a.md"]
