"""Conversations that once broke a promise, and that a short random run may not come upon."""

import pytest

from tests.gate_model import world
from tests.gate_model.commands import KILL, RUN, RUN_AGAIN
from tests.gate_model.conversation import Conversation
from tests.gate_model.troubles import COMMENT_WRITES, Failure, Lag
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
