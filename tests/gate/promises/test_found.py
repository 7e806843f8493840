"""Conversations that once broke a promise, and that a short random run may not come upon."""

import pytest

from tests.gate.promises import world
from tests.gate.promises.commands import KILL, RUN, RUN_AGAIN, RUN_THE_TEST
from tests.gate.promises.conversation import Conversation
from tests.gate.promises.troubles import COMMENT_WRITES, Failure, Lag
from tests.support.github.faults import ALWAYS


@pytest.fixture
def talk():
    conversation = Conversation(fork=False, run_on_push=False, base_passed=False)
    yield conversation
    print("\n".join(conversation.transcript))
    conversation.close()


@pytest.mark.parametrize("seconds", [5, 10])
@pytest.mark.parametrize("line", [KILL, RUN, None], ids=["kill", "run", "reconcile"])
def test_a_lagging_list_does_not_hide_a_failure_behind_an_earlier_pass(talk, line, seconds):
    talk.finish(talk.comment(RUN))
    talk.finish(talk.comment(RUN_AGAIN), fail=world.SORT, lose_report=line is None)
    if line:
        talk.plan(talk.comment(line), Lag("jobs", seconds, ALWAYS))
    else:
        talk.reconcile(Lag("jobs", seconds, ALWAYS))
    assert talk.pull.gate.state != "success"


@pytest.mark.parametrize("killed", [False, True])
def test_a_pipeline_whose_comment_could_not_be_posted_is_not_lost_by_a_push(talk, killed):
    order = talk.plan(talk.comment(RUN), Failure("502", COMMENT_WRITES, 0, ALWAYS))
    talk.plan(talk.push(world.EDITS[2]))
    if killed:
        talk.plan(talk.comment(KILL))
    talk.finish(order, lose_report=True)
    talk.recover()
    gate = talk.github.gate(talk.heads[0])
    assert gate.state != "pending" or "/bot" in gate.description


def test_two_lost_reports_are_told_in_one_comment(talk):
    talk.finish(talk.comment(RUN), fail=world.SORT, lose_report=True)
    talk.finish(talk.comment(RUN), lose_report=True)
    assert len(talk.reconcile().posted) == 1


def test_a_second_attempt_of_plan_does_not_hide_a_lost_report(talk):
    order = talk.enqueue()
    talk.finish(order, lose_report=True)
    talk.rerun(order, "all")
    talk.drain()
    assert talk.github.gate(order.sha).state == "success"


def test_a_stage_that_a_cancel_skipped_is_not_taken_for_a_lagging_list(talk):
    talk.finish(talk.comment(RUN))
    order = talk.plan(talk.comment(RUN_AGAIN))
    *others, last = order.pipeline.waiting
    for job in others:
        talk.end_job(order, job, "success")
    order.pipeline.run.cancel(talk.repo.clock.tick())
    talk.end_job(order, last, "success")
    talk.report(order)
    assert order.pipeline.reported.status == 0


def test_an_old_failure_does_not_bring_its_runs_old_passes_back(talk):
    talk.finish(talk.comment(RUN), fail=world.TEST)
    talk.plan(talk.push(world.EDITS[0]))
    talk.wait(days=15)
    talk.finish(talk.comment(RUN_THE_TEST))
    assert talk.pull.gate.state == "pending"


def test_a_plan_that_dies_after_its_status_is_reported_though_the_head_moved(talk):
    def fail_from_now_on():
        talk.github.faults.fail("GET", times=ALWAYS)

    talk.github.faults.before("POST .*/statuses/", fail_from_now_on)
    talk.plan(talk.comment(RUN))
    talk.plan(talk.push(world.EDITS[0]))
    talk.reconcile()
    assert talk.github.gate(talk.heads[0]).state == "error"
