"""After any edits to sources, headers, include paths and flags, a cached build equals a fresh one."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.compile.workshop import Workshop
from tests.support.project import kernel

#: Multiplies the number of examples. Set it higher for a long run.
EFFORT = int(os.environ.get("CACHE_TEST_EFFORT", "1"))
FOLDERS = ["k", "one", "two", "one/sub", "two/sub"]
DIRECTIVES = [
    '#include "a.h"',
    "#include <a.h>",
    '#include "sub/b.h"',
    "#define NAME <b.h>\n#include NAME",
    '#if __CUDA_ARCH__ >= 900\n#include "b.h"\n#endif',
    '#if __has_include("c.h")\n+ 64\n#endif',
    "#ifdef MORE\n#include <c.h>\n#endif",
]
#: These headers are always last on the search path, so that every include is found and any new header hides one of
#: them.
FALLBACKS = {f"last/{name}": "+ 1\n" for name in ("a.h", "b.h", "sub/b.h")}


def source(directives):
    """A kernel in which each header adds a term to one sum, so that the machine code shows which headers were read."""
    return kernel(body="x[0] = 0\n" + "\n".join(directives) + "\n;")


terms = st.integers(2, 9).map("+ {}\n".format)
leaves = st.tuples(st.sampled_from([f"{folder}/{name}" for folder in FOLDERS for name in ("b.h", "c.h")]), terms)
branches = st.tuples(st.sampled_from([f"{folder}/a.h" for folder in FOLDERS]), terms.map('#include "b.h"\n{}'.format))
sources = st.lists(st.sampled_from(DIRECTIVES), min_size=2, max_size=5, unique=True).map(source)
edits = st.one_of(
    st.tuples(st.just("write"), leaves),
    st.tuples(st.just("write"), branches),
    st.tuples(st.just("write"), st.tuples(st.just("k/main.cu"), sources)),
    st.tuples(st.just("edit"), st.tuples(st.integers(0, 9), terms)),
    st.tuples(st.just("delete"), st.integers(0, 9)),
    st.tuples(st.just("include"), st.permutations(["one", "two", "one/sub"])),
    st.tuples(st.just("flags"), st.sampled_from([[], ["-DMORE"], ["-lineinfo"]])),
    st.tuples(st.just("move"), st.none()),
)


def replay(workshop, first_source, steps):
    workshop.write({**FALLBACKS, "k/main.cu": first_source})
    keys = {"include": ["one", "two", "last"], "flags": []}
    archs = "8.0;9.0+PTX" if workshop.compiler == "nvrtc" else "9.0+PTX"
    workshop.build(archs, **keys)
    for number, (kind, what) in enumerate(steps):
        headers = sorted(str(path.relative_to(workshop.root)) for path in workshop.root.rglob("*.h"))
        if kind == "write":
            workshop.write(dict([what]))
        elif kind == "edit":
            workshop.write({headers[what[0] % len(headers)]: what[1]})
        elif kind == "delete":
            workshop.write({name: None for name in [headers[what % len(headers)]] if name not in FALLBACKS})
        elif kind == "move":
            workshop = workshop.copy(f"checkout-{number}")
        else:
            keys[kind] = [*what, "last"] if kind == "include" else what
        cached, fresh = workshop.build(archs, **keys), workshop.build(archs, cached=False, **keys)
        assert (cached.contents, cached.problems) == (fresh.contents, fresh.problems)
    assert workshop.build(archs, **keys).cached == len([name for name in cached.contents if "cubin" in name])


@pytest.mark.parametrize(("compiler", "examples"), [("nvrtc", 6), ("nvcc", 2)])
def test_a_cached_build_equals_a_fresh_one(compiler, examples):
    @seed(4)
    @settings(max_examples=examples * EFFORT, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(sources, st.lists(edits, min_size=3, max_size=5))
    def check(first_source, steps):
        with tempfile.TemporaryDirectory() as base:
            replay(Workshop(Path(base), compiler=compiler), first_source, steps)

    check()
