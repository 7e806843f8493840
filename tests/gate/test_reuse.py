"""`decide_reuse` as a pure function: each cause, and which jobs start."""

from dataclasses import replace
from typing import get_args

import pytest

from ci_bot.gate.evidence import Evidence
from ci_bot.gate.reuse import Cause, ChangedInputs, ReuseFacts, ReuseReason, decide_reuse
from ci_bot.model.job import Baseline, NeededJob
from ci_bot.model.record import DAY, JobRecord, job_name
from tests.matrix.planning import jobs_of, matrix_text
from tests.support.project import ROOT

NOW = 100 * DAY
TARGETS = """
build: {sources: a.cu, inputs: a.cu}
check: {needs: build, test: x, inputs: docs}
fresh: {command: x, reuse: false}
"""
BUILD, CHECK, FRESH = jobs_of(matrix_text(TARGETS, archs="8.0")).values()
ADVISORY = replace(FRESH, is_advisory=True)
BASE = replace(FRESH, base_commit="b" * 40, is_advisory=True)
UNCHANGED = replace(FRESH, needs=CHECK.needs, baseline=Baseline(CHECK.needs, has_same_benchmark=True))
BENCH = replace(CHECK, baseline=Baseline(NeededJob(BASE.id, BASE.fingerprint)))
EDITED = {BUILD.id: ChangedInputs("c" * 40, ("a.cu",))}


def record(job, state="passed", *, run=1, days_ago=1):
    return JobRecord(run, run, job_name(job), state, completed_at=NOW - days_ago * DAY)


def before_a_change(job):
    return record(replace(job, fingerprint="0" * len(job.fingerprint)))


def decide(*records, overturned=(), check=CHECK, fresh=FRESH, **facts):
    evidence = Evidence(records, overturned=overturned)
    facts = {"chosen": [BUILD.id, CHECK.id, FRESH.id], **facts}
    decisions = decide_reuse(ReuseFacts([BUILD, check, fresh], evidence=evidence, now=NOW, **facts))
    return {each.job.id: (each.starts, each.reason.cause, each.reason.run_id) for each in decisions}


#: For each cause: the job that gets it, the decisions, whether the job starts, and the run that the reason names.
CASES = {
    "waived": (CHECK, decide(waived=[CHECK.id]), False, None),
    "passed": (CHECK, decide(record(CHECK, run=4, days_ago=14)), False, 4),
    "same bytes": (CHECK, decide(before_a_change(CHECK).counted_for(CHECK.fingerprint)), False, 1),
    "as on the base": (FRESH, decide(fresh=UNCHANGED), False, None),
    "base needed": (FRESH, decide(check=BENCH, fresh=BASE), True, None),
    "base not needed": (FRESH, decide(check=BENCH, fresh=BASE, waived=[CHECK.id]), False, None),
    "not chosen": (FRESH, decide(chosen=[BUILD.id]), False, None),
    "advisory": (FRESH, decide(fresh=ADVISORY, starts_advisory=False), False, None),
    "no runner": (FRESH, decide(fresh=replace(ADVISORY, no_runner="It needs a GPU.")), False, None),
    "outputs expired": (BUILD, decide(record(BUILD), chosen=[CHECK.id]), True, 1),
    "outputs unapproved": (BUILD, decide(record(BUILD), unapproved_outputs=[BUILD.fingerprint]), True, 1),
    "reuse is off": (CHECK, decide(record(CHECK), may_reuse=False), True, None),
    "run deleted": (CHECK, decide(overturned=(record(CHECK),)), True, 1),
    "failed": (CHECK, decide(record(CHECK, days_ago=2), record(CHECK, "failed", run=2)), True, 2),
    "too old": (CHECK, decide(record(CHECK, days_ago=14.1)), True, 1),
    "unfinished": (CHECK, decide(record(CHECK, "cancelled")), True, 1),
    "tied to commit": (FRESH, decide(before_a_change(FRESH)), True, None),
    "inputs changed": (BUILD, decide(before_a_change(BUILD), changed_inputs=EDITED), True, None),
    "build changed": (CHECK, decide(before_a_change(BUILD), before_a_change(CHECK)), True, None),
    "changed": (BUILD, decide(before_a_change(BUILD)), True, None),
    "no result": (BUILD, decide(), True, None),
    "unreadable": (BUILD, decide(in_doubt=["no result"]), True, None),
}


@pytest.mark.parametrize("cause", get_args(Cause))
def test_each_cause(cause):
    job, decisions, starts, run_id = CASES[cause]
    assert decisions[job.id] == (starts, cause, run_id)


@pytest.mark.parametrize("cause", get_args(Cause))
def test_the_manual_lists_each_reason_in_the_bots_own_words(cause):
    words = ReuseReason(cause, "N", "COMMIT", ("FILES",)).describe()
    assert f"\n| {words} |" in (ROOT / "docs/comments.md").read_text()


def test_a_build_is_left_out_while_its_outputs_are_kept():
    decisions = decide(record(BUILD), kept_outputs={BUILD.fingerprint: 1})
    assert (decisions[BUILD.id], decisions[CHECK.id][0]) == ((False, "passed", 1), True)


def test_kept_outputs_do_not_stand_in_for_a_pass():
    assert decide(record(BUILD, "failed"), kept_outputs={BUILD.fingerprint: 1}, chosen=[CHECK.id])[BUILD.id][0]


def test_a_pass_of_an_expired_run_explains_and_never_counts():
    assert decide(expired=[record(CHECK)])[CHECK.id] == (True, "too old", 1)


def test_a_job_whose_inputs_seem_the_same_still_runs_if_its_fingerprint_is_new():
    unchanged = {BUILD.id: ChangedInputs("c" * 40, ())}
    assert decide(before_a_change(BUILD), changed_inputs=unchanged)[BUILD.id] == (True, "changed", None)


def test_a_test_follows_its_changed_build_though_that_has_passed_since():
    records = before_a_change(BUILD), before_a_change(CHECK), record(BUILD, run=2)
    assert decide(*records)[CHECK.id] == (True, "build changed", None)
    assert decide(record(BUILD), before_a_change(CHECK))[CHECK.id] == (True, "changed", None)


def test_a_reason_names_the_first_files_and_the_end_of_a_long_path():
    words = ReuseReason("inputs changed", commit="c" * 40, files=("d/" * 500 + "a.cu", *"bcde")).describe()
    assert words == f"these inputs differ from cccccccccccc: .../{'d/' * 46}a.cu, b, c and 2 more"
