from hypothesis import given, settings
from hypothesis import strategies as st

from ci_bot import globs
from ci_bot.model.recipe import Recipe
from ci_bot.onboarding.patterns import patterns_for

NAMES = st.sampled_from(["a", "b", "ab", "a b", "[x]", "*", "!n", "~", "é", ".d", "{a,b}", "@(a)"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map(lambda names: "/".join(names) + ".cu")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(PATHS, st.booleans()).filter(lambda files: any(files.values())))
def test_patterns_select_the_chosen_files_and_no_other(files):
    chosen, everything = sorted(path for path in files if files[path]), sorted(files)
    recipe = Recipe(sources=patterns_for(chosen, everything, ".cu"))
    assert globs.select(recipe.sources, everything) == chosen


def test_a_new_file_joins_where_that_is_as_short():
    everything = ["src/a.cu", "src/b.cu", "src/host.cu", "src/old/c.cu", "src/old/d.cu"]
    assert patterns_for(everything[:2], everything, ".cu") == ["src/*.cu", "!src/host.cu"]
    assert patterns_for(everything, everything, ".cu") == ["src/**/*.cu"]
