"""Random conversations keep the promises. GATE_MODEL_SEQUENCES and GATE_MODEL_SEED give a longer run, or another."""

import os
import sys
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.gate.promises.commands import RUN
from tests.gate.promises.conversation import Conversation
from tests.gate.promises.moves import next_moves, rarely
from tests.support.github.direct import without_sockets

SEQUENCES = int(os.environ.get("GATE_MODEL_SEQUENCES", 100))
FIRST_SEED = int(os.environ.get("GATE_MODEL_SEED", 0))
#: After its tenth example Hypothesis turns to near copies of earlier ones, which are too dear here.
BATCH = 10
MOVES = 15


class Machine(RuleBasedStateMachine):
    """It has one rule, as Hypothesis would often switch off all but one or two of many."""

    talk = None

    @initialize(fork=rarely, run_on_push=rarely, base_passed=rarely, on_lax_base=rarely, passed=st.booleans())
    def open_a_pull_request(self, passed, **scene):
        self.talk = Conversation(**scene)
        if passed:
            # Most false greens need an earlier pass to fall back on.
            self.talk.finish(self.talk.comment(RUN, "writer", self.talk.pull.sha))

    @rule(data=st.data())
    def move(self, data):
        data.draw(next_moves(self.talk))(self.talk, data.draw)

    def teardown(self):
        if self.talk is None:
            return
        try:
            if sys.exception() is None:
                self.talk.recover()
        finally:
            note("\n".join(self.talk.transcript))
            self.talk.close()


@pytest.mark.parametrize("number", range(FIRST_SEED, FIRST_SEED + -(-SEQUENCES // BATCH)))
def test_random_conversations_keep_the_promises(number):
    options = settings(
        max_examples=BATCH,
        stateful_step_count=MOVES,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        # Shrinking takes minutes, and the transcript of a failure is short enough without it.
        phases=[Phase.generate, *([Phase.shrink] if "GATE_MODEL_SHRINK" in os.environ else [])],
        suppress_health_check=list(HealthCheck),
    )
    # Sockets take half of the time, so only a run's first batch goes over them.
    with without_sockets() if number > FIRST_SEED else nullcontext():
        run_state_machine_as_test(seed(number)(Machine), settings=options)
