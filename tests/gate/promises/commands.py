"""What people type, and what the contract says that each line means."""

from dataclasses import dataclass

from tests.gate.promises.world import BUILD, LINT, PLAIN_JOBS, SOAK, SORT, TESTS


@dataclass(frozen=True, repr=False)
class Line:
    text: str
    #: run, experiment, reuse, skip, waive, kill, read, or nonsense.
    kind: str
    #: The jobs that it selects or waives, where the matrix has them.
    jobs: tuple = tuple(PLAIN_JOBS)
    #: It runs jobs that have passed.
    repeats: bool = False

    def __repr__(self):
        return repr(self.text)

    @property
    def names_a_commit(self):
        """Whether it takes --commit, which a fork then needs."""
        return self.kind in ("run", "experiment", "reuse", "skip", "waive")

    @property
    def overrides(self):
        return self.kind in ("skip", "waive")

    def allows(self, author):
        return self.kind == "read" or author in (("maintainer",) if self.overrides else ("maintainer", "writer"))


RUN = Line("/bot run", "run")
RUN_AGAIN = Line("/bot run --disable-reuse-test", "run", repeats=True)
RUN_THE_TEST = Line("/bot run --stage-list check-*", "run", TESTS)
RUN_THE_TIER = Line("/bot run --tier nightly", "run")
RUNS = [
    RUN,
    Line("/bot run --disable-fail-fast", "run"),
    RUN_AGAIN,
    Line("/bot run --archs 8.0", "run", ("gemm-sm_80", SORT, LINT)),
    Line("/bot run --stage-list *-1of*", "run", tuple(test for test in TESTS if "-1of" in test)),
    Line("/bot run --stage-list lint --disable-reuse-test", "run", (LINT,), repeats=True),
    RUN_THE_TEST,
    Line("/bot run --stage-list gemm-* --dump ptx", "run", ("gemm-sm_80", BUILD), repeats=True),
    RUN_THE_TIER,
    Line("/bot run --tier nightly --disable-reuse-test", "run", repeats=True),
]
KILL = Line("/bot kill", "kill")
OTHERS = [
    Line("/bot reuse-pipeline", "reuse"),
    Line("/bot skip --comment urgent", "skip"),
    Line("/bot skip --stage-list gemm-sm_90a --comment broken", "waive", (BUILD, *TESTS)),
    Line("/bot skip --stage-list check-sm_90a --comment flaky", "waive", TESTS),
    Line("/bot skip --stage-list *-2of* --comment slow", "waive", tuple(test for test in TESTS if "-2of" in test)),
    Line("/bot skip --stage-list *[0t] --comment retired", "waive", ("gemm-sm_80", SOAK, SORT, LINT)),
    KILL,
    Line("/bot run --skip-test", "experiment"),
    Line("/bot run --enable kernel_lineinfo", "experiment"),
    Line("/bot status", "read"),
    Line("/bot help", "read"),
    Line("/bot rnu", "nonsense"),
]
