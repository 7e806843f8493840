"""Random conversations keep the promises. GATE_MODEL_SEQUENCES and GATE_MODEL_SEED give a longer run, or another."""

import os
import sys

from hypothesis import HealthCheck, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.gate_model import world
from tests.gate_model.commands import OTHERS, RUNS
from tests.gate_model.conversation import Conversation
from tests.gate_model.troubles import races, troubles

SEQUENCES = int(os.environ.get("GATE_MODEL_SEQUENCES", 20))
SEED = int(os.environ.get("GATE_MODEL_SEED", 0))

rarely = st.sampled_from([False, False, False, True])
picks = st.integers(0, 3)
failing = st.sampled_from([(), (), (), *world.INPUTS])
authors = st.sampled_from(["maintainer", "maintainer", "maintainer", "writer", "writer", "stranger"])
naming = st.sampled_from(["as needed"] * 5 + ["the head", "the commit before", "nothing"])


def pick(items, index):
    """Counted from the newest, so that a failure shrinks toward it."""
    return items[-1 - index % len(items)]


def running(machine):
    return [order for order in machine.talk.orders if not order.pipeline.ended]


def at_work(machine):
    return [order for order in machine.talk.orders if order.at_work]


def ended(machine):
    return [order for order in machine.talk.orders if order.pipeline.ended and order.jobs]


def is_open(machine):
    return machine.talk.pull.issue.state == "open"


class Machine(RuleBasedStateMachine):
    talk = None

    @initialize(fork=rarely, run_on_push=rarely, base_passed=rarely)
    def open_a_pull_request(self, **scene):
        self.talk = Conversation(**scene)

    def _comment(self, line, author, name):
        talk = self.talk
        needed = talk.pull.sha if talk.pull.is_fork else None
        commits = {"as needed": needed, "the head": talk.pull.sha, "the commit before": talk.heads[-2:][0]}
        return talk.comment(line, author, commits.get(name))

    def _deliver(self, order, queued, trouble=None):
        if not queued:
            self.talk.plan(order, trouble)

    @rule(line=st.sampled_from(RUNS), author=authors, name=naming, queued=rarely, trouble=troubles)
    def ask_for_a_run(self, line, author, name, queued, trouble):
        self._deliver(self._comment(line, author, name), queued, trouble)

    @rule(line=st.sampled_from(OTHERS), author=authors, name=naming, queued=rarely, trouble=troubles)
    def give_another_command(self, line, author, name, queued, trouble):
        self._deliver(self._comment(line, author, name), queued, trouble)

    @rule(line=st.sampled_from(RUNS), author=authors, fail=failing, lose_report=rarely, trouble=troubles)
    def run_to_the_end(self, line, author, fail, lose_report, trouble):
        self.talk.finish(self._comment(line, author, "as needed"), fail, trouble, lose_report=lose_report)

    @precondition(is_open)
    @rule(
        files=st.sampled_from([*world.EDITS, *world.MATRIX_EDITS, "back", "back", "update"]), index=picks, queued=rarely
    )
    def push(self, files, index, queued):
        talk = self.talk
        if files == "back":
            order = talk.push(to=pick([sha for sha in talk.heads if sha != talk.pull.sha] or [None], index))
        else:
            order = talk.update_branch() if files == "update" else talk.push(files)
        self._deliver(order, queued)

    @precondition(running)
    @rule(index=picks, fail=failing, whole=st.booleans(), lose_report=rarely, trouble=troubles)
    def move_a_pipeline_on(self, index, fail, whole, lose_report, trouble):
        order = pick(running(self), index)
        if order.pipeline.phase == "plan":
            self.talk.plan(order, trouble)
        elif whole or not order.at_work:
            self.talk.finish(order, fail, trouble, lose_report=lose_report)
        else:
            self.talk.end_jobs(order, fail)

    @precondition(at_work)
    @rule(index=picks, job=picks, conclusion=st.sampled_from(["success", "failure", "cancelled", "timed_out", "lost"]))
    def end_a_job(self, index, job, conclusion):
        order = pick(at_work(self), index)
        self.talk.end_job(order, pick(order.pipeline.waiting, job), conclusion)

    @precondition(running)
    @rule(index=picks, force=rarely)
    def cancel_by_hand(self, index, force):
        self.talk.cancel(pick(running(self), index), force=force)

    @precondition(ended)
    @rule(index=picks, what=st.sampled_from(["failed", "failed", "one", "all"]), fail=failing, finish=st.booleans())
    def rerun(self, index, what, fail, finish):
        order = pick(ended(self), index)
        self.talk.rerun(order, what)
        if finish:
            self.talk.finish(order, fail)

    @rule(trouble=troubles | races)
    def reconcile(self, trouble):
        self.talk.reconcile(trouble)

    @rule(
        what=st.sampled_from(["outputs expire", "merge queue", "main moves", "close", "hours pass", "weeks pass"]),
        files=st.sampled_from(world.EDITS),
        fail=failing,
    )
    def something_else(self, what, files, fail):
        talk = self.talk
        match what:
            case "outputs expire":
                talk.expire_outputs()
            case "merge queue":
                talk.finish(talk.enqueue(), fail)
            case "main moves":
                talk.finish(talk.push_to_main(files), fail)
            case "close":
                talk.plan(talk.close_or_reopen())
            case "hours pass":
                talk.wait(hours=3)
            case "weeks pass":
                # No run lasts that long, and reconcile would have come by.
                talk.drain()
                talk.wait(days=15)

    def teardown(self):
        if self.talk is None:
            return
        try:
            if sys.exception() is None:
                self.talk.recover()
        finally:
            note("\n".join(self.talk.transcript))
            self.talk.close()


def test_random_conversations_keep_the_promises():
    options = settings(
        max_examples=SEQUENCES,
        stateful_step_count=15,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(SEED)(Machine), settings=options)
