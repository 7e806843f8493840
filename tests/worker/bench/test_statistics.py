"""The statistics of `bench`, on times that were captured on an H100 and on simulated ones."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from ci_bot.worker.launches.records import ShapeTimes
from ci_bot.worker.steps.bench.comparison import compare_times
from ci_bot.worker.steps.bench.estimate import estimate_ratio
from ci_bot.worker.steps.bench.measurements import new_names
from ci_bot.worker.steps.bench.series import ComparedShape, RunTimes, ShapeTime, TimedRun
from ci_bot.worker.steps.bench.verdicts import MAX_ROUNDS, MIN_ROUNDS, is_clear, sides_in_round, with_verdicts

US = 1000
ACTIVATE, MATMUL = "_Z8activatePf", "_Z6matmulPKfS0_Pf"


def read_captured():
    workloads = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for line in Path(__file__).with_name("captured_times.txt").read_text().splitlines():
        if not line.startswith("#"):
            workload, kernel, *sizes, shared = line.split()[:6]
            shape = ComparedShape(*(tuple(map(int, each.split("x"))) for each in sizes), int(shared))
            for number, run in enumerate(line.split()[6:]):
                workloads[workload][number][kernel][shape] = ShapeTime(*map(int, run.split(":")))
    return {workload: list(runs.values()) for workload, runs in workloads.items()}


CAPTURED = read_captured()


class Outcome:
    """Takes rounds as a job does. `measure(side, position)` gives the kernels of one run."""

    def __init__(self, measure, identical=(), limit=0.02, *, may_run_for_a_time=False):
        times = RunTimes(runs := [], identical, may_run_for_a_time)
        for self.rounds in range(1, MAX_ROUNDS + 1):
            for side in sides_in_round(self.rounds):
                runs.append(TimedRun(side, measure(side, len(runs))))
            if self.rounds >= MIN_ROUNDS and is_clear(times, limit):
                break
        self.comparison = with_verdicts(compare_times(times), limit)
        rows = [*self.comparison.parts, self.comparison.total]
        self.slower = {row.series.kernel or "total" for row in rows if row.verdict == "slower"}
        is_unclear = any(row.verdict == "unclear" for row in rows)
        self.state = (
            "slower" if self.slower else "doubt" if self.comparison.is_in_doubt else "noisy" if is_unclear else "pass"
        )

    def ratios(self, kernel):
        return [row.estimate.ratio for row in self.comparison.parts if row.series.kernel == kernel]


def drawn(base, change, seed):
    """Each run is one of the captured ones, and none is drawn twice."""
    rng = random.Random(seed)
    pools = {name: rng.sample(CAPTURED[name], len(CAPTURED[name])) for name in (base, change)}
    return lambda side, _: pools[base if side == "base" else change].pop()


def kernels(**times):
    """A kernel has its time in µs, or (launches, time), or a dict of those by grid."""

    def shapes(value):
        by_grid = value if isinstance(value, dict) else {1: value}
        pairs = {grid: each if isinstance(each, tuple) else (100, each) for grid, each in by_grid.items()}
        return {
            ComparedShape((grid, 1, 1), (32, 1, 1), (0, 0, 0), 0): ShapeTime(count, time * US, time * US)
            for grid, (count, time) in pairs.items()
        }

    return {name: shapes(value) for name, value in times.items()}


def simulated(base, change, *, noise=0.001, drift=lambda position: 1, seed=0):
    rng = random.Random(seed)

    def measure(side, position):
        own = base if side == "base" else change
        return {
            name: {
                shape: ShapeTime(count, *[time * drift(position) * rng.lognormvariate(0, noise)] * 2)
                for shape, (count, time, _) in shapes.items()
            }
            for name, shapes in (own(position) if callable(own) else own).items()
        }

    return measure


def states(measure_of, count=200, **options):
    return Counter(Outcome(measure_of(seed), **options).state for seed in range(count))


# Captured times


def test_builds_that_differ_in_nothing_that_is_timed_raise_no_alarm():
    assert states(lambda seed: drawn("base", "unused-kernel", seed), identical=CAPTURED["base"][0]) == {"pass": 200}


def test_pytorch_against_itself_raises_no_alarm():
    assert states(lambda seed: drawn("torch", "torch", seed), identical=CAPTURED["torch"][0]) == {"pass": 200}


def test_a_planted_slowdown_is_found_and_nothing_else_is_blamed():
    for seed in range(200):
        outcome = Outcome(drawn("base", "planted", seed), CAPTURED["base"][0].keys() - {ACTIVATE})
        assert outcome.slower == {ACTIVATE}
        assert outcome.ratios(ACTIVATE) == pytest.approx([1.039] * 3, abs=0.003)


def test_a_gain_passes_and_a_spill_fails_the_total_too():
    assert Outcome(drawn("base", "spill", 0)).slower == {MATMUL, "total"}
    assert Outcome(drawn("spill", "base", 0)).state == "pass"


def test_a_gpu_that_another_process_uses_is_no_pass_even_if_nvml_hides_that():
    def measure_of(seed):
        rng = random.Random(seed)
        runs = [each for _ in range(2) for each in rng.sample(CAPTURED["shared-gpu"], 4)]
        return lambda _, position: runs[position]

    assert "pass" not in states(measure_of, identical=CAPTURED["base"][0])


# Simulated times

PLAIN = kernels(a=100, b=50, c=20)
FOUR_PERCENT = kernels(a=100, b=50, c=20.8)


@pytest.mark.parametrize(
    "drift",
    [lambda run: 1, lambda run: 1.03**run, lambda run: 0.97**run, lambda run: 1 + 0.0005 * run**2],
    ids=["steady", "slowing", "speeding up", "slowing ever more"],
)
def test_drift_neither_raises_an_alarm_nor_hides_a_slowdown(drift):
    assert states(lambda seed: simulated(PLAIN, PLAIN, drift=drift, seed=seed), identical="ab") == {"pass": 200}
    for seed in range(200):
        assert Outcome(simulated(PLAIN, FOUR_PERCENT, drift=drift, seed=seed), "ab").slower == {"c"}


@pytest.mark.parametrize("disturbed", [{0}, {1}, {1, 2}, {0, 3}, {3, 4, 5, 6, 7}, {2, 3, 4, 5, 6, 7}], ids=str)
def test_runs_at_a_lower_clock_give_neither_a_false_pass_nor_a_false_alarm(disturbed):
    def drift(run):
        return 1.06 if run in disturbed else 1

    assert "slower" not in states(lambda seed: simulated(PLAIN, PLAIN, drift=drift, seed=seed), identical="ab")
    assert "pass" not in states(lambda seed: simulated(PLAIN, FOUR_PERCENT, drift=drift, seed=seed), identical="ab")


@pytest.mark.parametrize("noise", [0.003, 0.01, 0.03, 0.1])
def test_noise_turns_a_slowdown_into_a_runner_fault_and_hardly_ever_into_a_pass(noise):
    found = states(lambda seed: simulated(PLAIN, FOUR_PERCENT, noise=noise, seed=seed), 500, identical="ab")
    assert found["pass"] <= 2
    assert found.most_common(1)[0][0] == ("slower" if noise <= 0.01 else "noisy")


def test_the_interval_holds_the_true_ratio_95_times_in_100():
    rng = random.Random(1)
    for rounds in range(MIN_ROUNDS, MAX_ROUNDS + 1):
        is_change = [side == "change" for number in range(rounds) for side in sides_in_round(number + 1)]
        hits = 0
        for _ in range(2000):
            times = [1.05**flag * 1.01**run * rng.lognormvariate(0, 0.002) for run, flag in enumerate(is_change)]
            estimate = estimate_ratio(times, is_change)
            hits += abs(estimate.ratio / 1.05 - 1) <= estimate.margin
        assert hits == pytest.approx(1900, abs=35)


def test_a_quiet_gpu_needs_few_rounds_and_a_close_call_takes_them_all():
    assert Outcome(simulated(PLAIN, FOUR_PERCENT, noise=0.0002)).rounds == MIN_ROUNDS
    assert Outcome(simulated(PLAIN, kernels(a=102, b=50, c=20), noise=0.002)).rounds == MAX_ROUNDS


@pytest.mark.parametrize(
    ("change", "slower"),
    [
        pytest.param(kernels(ab=160, c=20), {"total"}, id="fused"),
        pytest.param(kernels(ab=140, c=20), set(), id="fused with a gain"),
        pytest.param(kernels(a1=55, a2=55, b=50, c=20), {"total"}, id="split"),
        pytest.param(kernels(new=110, b=50, c=20), {"total"}, id="renamed"),
        pytest.param(kernels(new=100, b=50, c=20), set(), id="only renamed"),
        pytest.param(kernels(a=100, b=50, c={2: 21}), {"c"}, id="retiled"),
        pytest.param(kernels(a=100, b=50, c=(110, 20)), {"c"}, id="launched more often"),
        pytest.param(kernels(a=50, b=50, c=25), {"c"}, id="beside a larger gain"),
        pytest.param(kernels(a=101.5, b=50, c=20), set(), id="within the limit"),
    ],
)
def test_what_a_change_can_do_to_kernels(change, slower):
    assert Outcome(simulated(PLAIN, change)).slower == slower


def test_identical_code_that_the_host_makes_slower_is_not_taken_for_noise():
    assert Outcome(simulated(kernels(a=100), kernels(a=200)), identical="a").slower == {"a", "total"}


def test_each_shape_is_judged_and_so_is_a_kernel_whose_shapes_are_each_too_small():
    assert Outcome(simulated(kernels(a={1: 20, 2: 500}), kernels(a={1: 22, 2: 490}))).slower == {"a"}
    base, change = (kernels(a=dict.fromkeys(range(50), time), b=5000) for time in (20, 21))
    assert Outcome(simulated(base, change)).slower == {"a"}


def test_larger_tiles_do_not_pair_two_sizes_of_problem():
    base, change = kernels(a={2: 20, 4: 40, 8: 80}), kernels(a={1: 19, 2: 38, 4: 76})
    assert Outcome(simulated(base, change)).state == "pass"


def test_each_size_of_a_retiled_kernel_is_judged():
    assert Outcome(simulated(kernels(a={2: 20, 8: 800}), kernels(a={1: 30, 4: 700}))).slower == {"a"}


def test_shapes_that_cannot_be_paired_are_judged_as_a_whole():
    base = kernels(a={2: 20, 8: 80}, b=1000)
    assert Outcome(simulated(base, kernels(a={132: (200, 49)}, b=1000))).state == "pass"
    assert Outcome(simulated(base, kernels(a={132: (200, 55)}, b=1000))).slower == {"a"}


def test_a_kernel_that_hardly_counts_or_a_few_nanoseconds_fail_nothing():
    assert Outcome(simulated(kernels(a=5000, b=20), kernels(a=5000, b=30))).state == "pass"
    assert Outcome(simulated(kernels(a=2), kernels(a=2.1))).state == "pass"
    assert Outcome(simulated(kernels(a=2), kernels(a=2.4))).state == "slower"


@pytest.mark.parametrize(
    ("removed", "added", "pairs"),
    [
        (["f(float*)"], ["f(float const*)", "g(float*)"], [(0, 0)]),
        (["void f<64>(int)"], ["void f<128>(int)"], [(0, 0)]),
        (["void f<1>(int)", "void f<2>(int)"], ["void f<2>(long)", "void f<1>(long)"], [(0, 1), (1, 0)]),
        (["void f<1>(int)"], ["void f<2>(int)", "void f<3>(int)"], []),
        (["void f<1>(int)", "void f<2>(int)"], ["void g<1>(int)"], []),
        (["cublas<1>()"], ["cublas<2>()"], []),
    ],
)
def test_a_kernel_with_another_signature_is_paired_where_only_one_can_be_meant(removed, added, pairs):
    readable = {name: name for name in (*removed, *added)}
    assert new_names(removed, added, readable) == {removed[old]: added[new] for old, new in pairs}


def for_a_fixed_time(name, time, grid=1):
    return lambda run: kernels(**{name: {grid: (int(100_000 / time) + run, time)}})


@pytest.mark.parametrize(
    ("change", "state"),
    [
        pytest.param(for_a_fixed_time("a", 100), "pass", id="the same"),
        pytest.param(for_a_fixed_time("a", 50), "pass", id="faster"),
        pytest.param(for_a_fixed_time("a", 200), "slower", id="slower"),
        pytest.param(for_a_fixed_time("a", 200, grid=2), "slower", id="retiled"),
        pytest.param(for_a_fixed_time("b", 200), "doubt", id="renamed"),
        pytest.param(lambda run: kernels(a=(2000 + run, 100)), "doubt", id="launched twice as often"),
    ],
)
def test_a_benchmark_that_runs_for_a_fixed_time_hides_nothing(change, state):
    assert Outcome(simulated(for_a_fixed_time("a", 100), change)).state == state


def do_bench(seed, base, change):
    """The launches of triton.testing.do_bench, which flushes the cache before each call and then fills 100 ms."""
    rng = random.Random(seed)
    scale = rng.uniform(0.8, 1.2)

    def measure(side, _):
        own = {name: time * scale for name, time in (base if side == "base" else change).items()}
        estimate = (sum(own.values()) + 85) * rng.lognormvariate(0, 0.005)
        warm_ups, calls = int(25_000 / estimate), int(100_000 / estimate)
        times = {"flush": (5 + calls, 85), **{name: (6 + warm_ups + calls, time) for name, time in own.items()}}
        return kernels(**{name: (count, time * rng.lognormvariate(0, 0.002)) for name, (count, time) in times.items()})

    return measure


@pytest.mark.parametrize(
    ("change", "state"),
    [({"a": 3000}, "pass"), ({"a": 2000}, "pass"), ({"a": 3200}, "slower"), ({"b": 3450}, "doubt")],
    ids=["the same", "faster", "slower", "renamed"],
)
def test_long_kernels_under_do_bench_whose_counts_repeat_by_chance(change, state):
    found = states(lambda seed: do_bench(seed, {"a": 3000}, change), identical={"flush"}, may_run_for_a_time=True)
    assert found == {state: 200}


def test_counts_that_scatter_do_not_hide_half_as_many_again():
    def measure_of(seed):
        rng = random.Random(seed)
        return lambda side, _: kernels(a=(int(rng.gauss(1500 if side == "change" else 1000, 30)), 50))

    assert states(measure_of)["pass"] == 0


def test_one_launch_that_makes_the_inputs_does_not_set_the_noise():
    def measure_of(seed):
        rng = random.Random(seed)
        return lambda *_: kernels(a=500 * rng.lognormvariate(0, 0.001), randn=(1, 15 * rng.lognormvariate(0, 0.1)))

    assert states(measure_of, identical={"randn"}) == {"pass": 200}


def test_short_launches_give_their_slack_to_no_other_kernel():
    base = kernels(tiny=(20_000, 2), a=(20, 1000))
    assert Outcome(simulated(base, kernels(tiny=(20_000, 2), b=(20, 1180)))).slower == {"total"}
    assert Outcome(simulated(base, kernels(tiny=(20_000, 2.15), b=(20, 1000)))).state == "pass"


def test_of_many_noisy_shapes_hardly_one_is_called_slower():
    many = kernels(a=dict.fromkeys(range(30), 100))
    assert states(lambda seed: simulated(many, many, noise=0.02, seed=seed), limit=0.03)["slower"] <= 10


@pytest.mark.parametrize(
    ("times", "warm"),
    [
        pytest.param([900, 300, *[100] * 98], 100, id="a slow start"),
        pytest.param([*[10] * 50, *[190] * 50], 100, id="two sizes in one shape"),
        pytest.param([*[1000] * 9, 1010, *[100] * 90], 190.1, id="the largest size first"),
        pytest.param([*[100] * 99, 10_100], 200, id="one large launch"),
        pytest.param([900, 100], 100, id="two launches"),
        pytest.param([900], 900, id="one launch"),
    ],
)
def test_only_the_warm_up_is_left_out(times, warm):
    tally = ShapeTimes()
    tally.add(len(times), sum(times), sum(time**2 for time in times), max(times[10:], default=0), *times[:10])
    assert tally.warm_ns / tally.timed == warm
