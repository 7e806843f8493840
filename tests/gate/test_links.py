"""A status's link holds its entry, within 1,000 characters however long that is."""

import random

import pytest

from ci_bot.gate.history import HistoryEntry, entry_in
from ci_bot.gate.links import links_for
from ci_bot.model.status import PinnedVersions
from tests.support.github.faults import ALWAYS
from tests.support.github.scene import MATRIX_FILE

RANDOM = random.Random(0)
CHINESE = "".join(chr(RANDOM.randrange(0x4E00, 0x9FA5)) for _ in range(100))
NAMES = [f"{RANDOM.getrandbits(64):x}" for _ in range(25)]


def longest_link(pull):
    return max(len(status.target_url) for status in pull.statuses)


@pytest.mark.parametrize("runs", [0, 50, 512])
def test_the_largest_entry_comes_back_whole(runs):
    page = f"https://github.com/{'o' * 39}/{'r' * 100}/actions/runs/{10**12}"
    entry = HistoryEntry(
        *(
            10**12,
            "retarget",
            PinnedVersions("a" * 64, "10.10.10", "b" * 64),
            10**6,
            10**11,
            "u" * 39 + "[bot]",
            True,
            512,
            True,
        ),
        reuses=tuple(sorted(RANDOM.sample(range(10**11, 10**12), runs))),
        after=10**11,
        waives=tuple(f"*{name}?" for name in NAMES),
        reason="100% & more+ =" + CHINESE,
        reported=50,
        results=5120,
        failed=tuple(f"{number:04x}" for number in range(40)),
    )
    *parts, link = links = links_for(page, entry.fields())
    assert max(map(len, links)) <= 1000
    assert (entry_in(link, parts), [entry_in(part, links) for part in parts]) == (entry, [None] * len(parts))
    assert entry_in(link, parts[1:]) is None


def test_a_reason_in_chinese_outlives_the_next_write(pull):
    pull.comment(f"/bot skip --comment {CHINESE}")
    pull.comment("/bot kill")
    assert (pull.gate, len(pull.statuses)) == (("success", f"Skipped by maintainer: {CHINESE}"), 3)
    assert longest_link(pull) <= 1000


@pytest.fixture
def many_jobs(github):
    github.commit({MATRIX_FILE: f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {{command: make, axes: {{V: {NAMES}}}}}"})
    return github.open_pull()


WAIVER = f"/bot skip --comment {CHINESE} --stage-list {','.join(f'*{name}' for name in NAMES[1:])}"


def test_a_waiver_that_takes_two_statuses_counts(many_jobs):
    many_jobs.comment(WAIVER)
    assert many_jobs.comment("/bot run").finish().job_ids == [f"k-sm_80-{NAMES[0]}"]
    assert (many_jobs.gate.state, longest_link(many_jobs) <= 1000) == ("success", True)


def test_half_of_it_does_not(github, many_jobs):
    github.faults.fail("POST .*/statuses", skip=1, times=ALWAYS)
    assert many_jobs.comment(WAIVER).planned.status == 3
    github.faults.clear()
    assert (many_jobs.gate.state, "/bot run" in many_jobs.gate.description) == ("pending", True)
    assert len(many_jobs.comment("/bot run").job_ids) == len(NAMES)
