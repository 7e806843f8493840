import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest

from ci_bot.compile.cache import CacheFolder, cache_folder, size_limit
from ci_bot.errors import InputError
from tests.support.project import ci_bot, kernel


def key(number):
    return f"{number:02x}" * 32


@pytest.mark.parametrize(
    ("environ", "folder"),
    [
        ({"CI_BOT_CACHE_DIR": "/a", "RUNNER_TOOL_CACHE": "/b"}, "/a"),
        ({"CI_BOT_CACHE_DIR": "", "RUNNER_TOOL_CACHE": "/b", "XDG_CACHE_HOME": "/c"}, "/b/ci-bot"),
        ({"XDG_CACHE_HOME": "/c", "HOME": "/d"}, "/c/ci-bot"),
        ({"HOME": "/d"}, "/d/.cache/ci-bot"),
    ],
)
def test_where_the_cache_is(environ, folder):
    assert cache_folder(environ, fork=False) == Path(folder)
    assert cache_folder(environ, fork=True) == Path(folder, "forks")


@pytest.mark.parametrize(("text", "size"), [("", 5 << 30), ("4096", 4096), ("1.5 GiB", 3 << 29), ("500mb", 500 << 20)])
def test_sizes(text, size):
    assert size_limit({"CI_BOT_CACHE_SIZE": text}) == size


def test_a_size_that_is_none():
    with pytest.raises(InputError, match='CI_BOT_CACHE_SIZE: "-1" is not a size'):
        size_limit({"CI_BOT_CACHE_SIZE": "-1"})


def test_the_least_recently_used_goes_first_across_builds(tmp_path):
    for number in range(4):
        cache = CacheFolder(tmp_path, max_bytes=4600)
        cache.put(key(number), bytes(1000))
        os.utime(cache.contents()[-1].path, (number, number))
        cache.trim()
    assert cache.get(key(0))

    cache.put(key(4), bytes(1000))
    cache.trim()

    assert [number for number in range(5) if cache.get(key(number))] == [0, 2, 3, 4]


def test_a_build_keeps_the_cache_within_its_size(nvrtc, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_SIZE", "5K")
    assert nvrtc.write({"a.cu": kernel()}).build(variants={"N": list("123456")}).counts == (6, 0)
    assert 0 < sum(stored.size for stored in CacheFolder(nvrtc.cache, 0).contents()) <= 5 << 10


@pytest.mark.parametrize(
    "damage",
    [lambda own, _: b"", lambda own, _: own[:-1], lambda own, _: own[:60] + b"?" + own[61:], lambda _, other: other],
    ids=["empty", "cut", "changed", "swapped"],
)
def test_damaged_entries_are_compiled_again(nvrtc, damage):
    first = nvrtc.write({"a.cu": kernel(), "b.cu": kernel("other")}).build()
    entries = {path: path.read_bytes() for path in nvrtc.cache.rglob("*") if path.is_file()}
    results = sorted(entries, key=lambda path: len(entries[path]))[-2:]
    for victims in (results, list(entries)):
        for index, path in enumerate(victims):
            path.write_bytes(damage(entries[path], entries[victims[index - 1]]))
        again = nvrtc.build()
        assert (again.counts, again.contents) == ((2, 0), first.contents)
    assert nvrtc.build().counts == (0, 2)


def test_builds_that_race_each_other_and_a_clearing(nvrtc):
    nvrtc.write({"a.cu": kernel(body="x[0] = N;")})
    keys = {"variants": {"N": list("1234")}}
    with ThreadPoolExecutor() as threads:
        builds = [threads.submit(nvrtc.build, **keys) for _ in range(3)]
        while not builds[0].done():
            CacheFolder(nvrtc.cache, 0).clear()
    expected = nvrtc.build(cached=False, **keys).contents
    assert [build.result().contents for build in builds] == [expected] * 3
    assert nvrtc.build(**keys).contents == expected


def test_a_cache_that_cannot_be_made_costs_only_speed(nvrtc):
    nvrtc.cache.write_text("a file, which even root cannot make a folder in")
    built = nvrtc.write({"a.cu": kernel()}).build()
    assert built.counts == (1, 0)
    assert built.notes == (f"The compile cache in {nvrtc.cache} cannot be written: Not a directory.",)


def test_a_write_that_fails_halfway_leaves_nothing(tmp_path):
    cache, limits = CacheFolder(tmp_path, 1 << 20), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        cache.put(key(1), bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (cache.contents(), cache.write_error) == ([], "File too large")


def test_what_a_killed_build_left_half_written_is_counted_and_ages_out(tmp_path):
    # The kernel kills this process when its file reaches 600 bytes, so nothing cleans up after it.
    dies_while_writing = f"""
        import pathlib, resource, signal
        from ci_bot.compile.cache import CacheFolder
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
        CacheFolder(pathlib.Path({str(tmp_path)!r}), 0).put({key(1)!r}, bytes(1000))
    """
    assert subprocess.run([sys.executable, "-c", dedent(dies_while_writing)]).returncode == -signal.SIGXFSZ
    cache = CacheFolder(tmp_path, max_bytes=1500)
    (leftover,) = cache.contents()
    assert (leftover.size, cache.get(key(1))) == (600, None)

    os.utime(leftover.path, (0, 0))
    cache.put(key(2), bytes(1000))
    cache.trim()

    assert not Path(leftover.path).exists()
    assert cache.get(key(2))


def test_the_command_shows_and_clears_both_caches_and_nothing_else(tmp_path):
    env = {"CI_BOT_CACHE_DIR": str(tmp_path)}
    (tmp_path / "mine.txt").write_text("not the bot's")
    for fork in (False, True):
        CacheFolder(cache_folder(env, fork=fork), 0).put(key(1), bytes(968))

    shown = ci_bot("cache", "--json", env=env).json["caches"]
    assert [(cache["name"], cache["entries"], cache["bytes"]) for cache in shown] == [
        ("repository", 1, 1000),
        ("forks", 1, 1000),
    ]

    cleared = ci_bot("cache", "clear", env=env)
    assert cleared.status == 0 and str(tmp_path) in cleared.stdout
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["mine.txt"]
