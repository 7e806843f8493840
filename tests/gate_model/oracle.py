"""The promises, as checks on what one step of the bot did. Where they leave the bot a choice, any passes."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tests.gate_model.ledger import Ledger, Order
from tests.gate_model.world import BUILD, GATE, TEST
from tests.support.github import runner
from tests.support.github.repository import DAY

REUSE_WINDOW = 14 * DAY
#: No job should be given up on sooner than this for want of a runner.
PATIENCE = 3600


class Written(NamedTuple):
    sha: str
    state: str
    description: str
    target_url: str


@dataclass
class Seen:
    """What one `ci-bot event` did, seen from GitHub."""

    order: Order | None
    status: int
    gates: list
    #: The texts that it posted, and those that it put in place of others.
    posted: list
    edited: list
    cancelled: list
    #: The commits that were the head while it ran.
    heads: list
    #: GitHub failed or lagged; and the moment that lagging lists showed.
    troubled: bool
    lagged_to: int | None

    @property
    def comments(self):
        return self.edited + self.posted


class Oracle:
    def __init__(self, pull):
        self.pull, self.repo, self.ledger = pull, pull.repo, Ledger(pull.repo)
        self._fingerprints = {}
        self._ever_troubled = False

    # 1. No false green

    def _why_not_green(self, sha, seen):
        ledger = self.ledger
        if ledger.skips(sha):
            return None
        for order in ledger.on(sha):
            unseen = seen.lagged_to is not None and len(order.pipeline.run.attempts) > 1
            if order.gates and order.at_work and not order.pipeline.cancelled and not unseen:
                return f"{order.pipeline.waiting} are still running"
        if ledger.drop_is_unapproved(sha):
            return "it drops a job, and no run came from the override role"
        for job in set(ledger.required(sha)) - ledger.waived(sha):
            results = [result for result in ledger.results(sha, job) if self._bears_on(sha, result, seen)]
            if not results:
                return f"{job} has not passed on these inputs"
            if not results[-1].passed:
                return f"the latest result of {job} is a failure"
        return None

    def _bears_on(self, sha, result, seen):
        """A pass elsewhere may be reused for 14 days; a failure elsewhere need not be known."""
        if result.order.sha != sha:
            return result.passed and any(order.planned - result.moment < REUSE_WINDOW for order in self.ledger.on(sha))
        # A lagging list hides a re-run of another pipeline whole, and nothing else tells of it.
        hidden = seen.lagged_to is not None and result.attempt > 1 and result.order is not seen.order
        return result.passed or not (result.order.gates and hidden and result.moment > seen.lagged_to)

    def _hold_green(self, status, seen):
        if status.state == "success":
            reason = self._why_not_green(status.sha, seen)
            assert reason is None, f"false green on {status.sha[:7]}: {reason}"

    def _every_step(self, seen):
        self._ever_troubled |= seen.troubled
        assert seen.status != 3 or seen.troubled, "the bot blames a GitHub that did nothing wrong"
        assert all(first != second for first, second in pairwise(seen.gates)), "a status was sent twice"
        shown = {re.sub("<!--.*?-->", "", text) for text in seen.posted}
        assert len(shown) == len(seen.posted), "a comment was sent twice"
        for status in seen.gates:
            self._hold_green(status, seen)

    def _hold_verdict(self, sha, seen):
        """After a step that had to decide and met no trouble, the gate is right whether or not that step wrote it."""
        ledger, gate = self.ledger, self.repo.statuses_of(sha, GATE)[-1]
        self._hold_green(gate, seen)
        # A limit: a run with both a lost report and a re-run may be settled only by reconcile.
        if any(order.awaits_reconcile and len(order.pipeline.run.attempts) > 1 for order in ledger.on(sha)):
            return
        self._hold_not_stuck(sha)
        results = [ledger.results(sha, job) for job in set(ledger.required(sha)) - ledger.waived(sha)]
        if gate.state == "failure":
            assert not all(result.passed for each in results for result in each), "a red gate, and no job failed"
        under_way = any(order.jobs and not order.pipeline.ended for order in ledger.on(sha))
        if under_way or ledger.drop_is_unapproved(sha, beyond_doubt=True):
            return
        # 6. Partial runs add up to a pass.
        if results and all(any(result.order in ledger.on(sha) for result in self._standing(each)) for each in results):
            assert gate.state == "success", "every required job has passed on this commit, and the gate is not green"

    @staticmethod
    def _standing(results):
        """The passes that no failure anywhere came after."""
        last_failure = max((result.moment for result in results if not result.passed), default=0)
        return [result for result in results if result.moment > last_failure]

    # 2. No stuck gate

    def _hold_not_stuck(self, sha):
        """A pending gate either says what to type, or has a pipeline behind it."""
        gate = self.pull.github.gate(sha)
        if gate and gate.state == "pending" and "/bot" not in gate.description:
            behind = [order for order in self.ledger.on(sha) if order.jobs and not order.pipeline.ended]
            assert behind, f"stuck gate on {sha[:7]}: {gate.description!r}"

    def after_report(self, seen):
        order = seen.order
        self._every_step(seen)
        order.answered |= bool(seen.comments)
        assert {status.sha for status in seen.gates} <= {order.sha}, "the report wrote the gate of another commit"
        assert not seen.cancelled
        if order.kind in ("experiment", "push"):
            assert not seen.gates, "it has no business with the gate"
        elif not seen.troubled and order.gates:
            self._hold_verdict(order.sha, seen)

    def after_reconcile(self, seen):
        self._every_step(seen)
        for order in self.ledger.orders:
            names = (str(order.id), str(order.pipeline.run.id))
            order.answered |= bool(order.line) and any(name in text for name in names for text in seen.comments)
        for order in seen.cancelled:
            waited = self.repo.clock.now() - order.pipeline.run.attempt.started
            assert self._outdated(order, seen) or waited > PATIENCE, "reconcile cancelled a pipeline that is wanted"
        if seen.troubled:
            return
        for sha in {status.sha for status in self.repo.statuses}:
            self._hold_not_stuck(sha)
        for order in self.ledger.orders:
            order.awaits_reconcile = False
            assert order.answered or not (order.line and order.pipeline.ended), f"{order.line} was never answered"
            if order.gates and order.at_work and self._outdated(order, seen) and len(seen.heads) == 1:
                assert order.pipeline.cancelled, "reconcile left an outdated pipeline running"

    def _outdated(self, order, seen):
        return order.on_the_pull and ({order.sha} != set(seen.heads) or self.pull.issue.state == "closed")

    # 3. Every command is answered.  4. One commit from command to checkout to status

    def after_plan(self, seen):
        order, pipeline = seen.order, seen.order.pipeline
        first_attempt, entries = len(pipeline.run.attempts) == 1, pipeline.entries() if pipeline.waiting else []
        if first_attempt or entries:
            self._enter(seen, entries)
        self._every_step(seen)
        if order.gates and entries:
            assert self.pull.github.gate(order.sha).state == "pending" or self.ledger.skips(order.sha), (
                "jobs started, and the gate does not wait for them"
            )
        if order.line is None:
            return
        order.answered |= bool(seen.comments)
        if not seen.troubled:
            assert seen.comments, "the command got no answer"
            assert pipeline.comment.reactions or not first_attempt, "the command got no reaction"
            assert seen.status != 2 or "/bot" in seen.comments[-1], "the refusal does not say what to type"
        if not first_attempt:
            assert not entries, "a second attempt of plan started jobs"
        elif refusal := self._why_refused(order, seen):
            assert not (entries or seen.gates or seen.cancelled), f"the command took effect, though {refusal}"
        elif order.kind in ("read", "experiment"):
            assert not (seen.gates or seen.cancelled), "it has no business with the gate"
        elif not seen.troubled and len(seen.heads) == 1 and self.pull.issue.state == "open" and self._is_newest(order):
            self._hold_obeyed(order, seen)

    def _enter(self, seen, entries):
        order = seen.order
        order.planned, order.wrote_gate, order.announced = self.repo.clock.now(), bool(seen.gates), bool(seen.comments)
        order.overtaken = not order.named and order.pushes != self.ledger.pushes
        order.jobs |= {entry["name"]: entry["id"] for entry in entries}
        commits = {entry["sha"] for entry in entries} | {status.sha for status in seen.gates}
        allowed = {order.meant} if order.named or not order.on_the_pull else {order.meant, *seen.heads}
        assert len(commits) <= 1 and commits <= allowed, f"one plan touched {commits}, and the command meant {allowed}"
        order.sha = next(iter(commits), None)
        assert not (entries and order.on_the_pull and self.pull.is_fork and not order.named), (
            "a fork's code ran unnamed"
        )
        for entry in entries:
            work = "experiment" if order.kind == "experiment" else self.ledger.work(order.sha, entry["id"])
            known = self._fingerprints.setdefault(runner.fingerprint(entry), work)
            assert known == work, f"{work} and {known} share a fingerprint"

    def _why_refused(self, order, seen):
        line = order.line
        if line.kind == "nonsense" or not line.allows(order.author):
            return "it is nonsense, or its author lacks the role"
        if line.names_a_commit and self.pull.is_fork and not order.named:
            return "a fork needs --commit"
        if order.named and order.meant not in seen.heads:
            return "--commit is not the head"
        if line.overrides and not order.named and self.ledger.pushes - order.pushes > len(seen.heads) - 1:
            return "there was a push since the comment"
        later = [other for other in self.ledger.on(seen.heads[0]) if other.id > order.id and other.wrote_gate]
        if later and len(seen.heads) == 1 and line.kind in ("run", "reuse", "skip", "waive"):
            return "a later command is in the index"
        return None

    def _is_newest(self, order):
        return not any(other.id > order.id and other.planned for other in self.ledger.orders)

    def _hold_obeyed(self, order, seen):
        ledger, sha, started = self.ledger, self.pull.sha, set(order.jobs.values())
        if order.kind in ("kill", "skip") or (order.kind in ("run", "reuse") and order.wrote_gate):
            older = [other for other in ledger.orders if other.on_the_pull and other.gates and other is not order]
            if order.kind != "kill" or seen.troubled:
                # A limit: on an earlier commit, a re-run or a pipeline with no comment is left to reconcile.
                first_attempts = [other for other in older if len(other.pipeline.run.attempts) == 1]
                older = [other for other in older if other.sha == sha or (other.announced and other in first_attempts)]
            assert all(other.pipeline.cancelled for other in older if other.at_work), "an older pipeline runs on"
        if order.kind == "waive" or (order.kind == "reuse" and not order.wrote_gate):
            assert not seen.cancelled, "it cancelled a pipeline"
        if order.kind == "skip":
            assert self.pull.gate.state == "success" and order.author in self.pull.gate.description
        if order.kind == "waive":
            assert order.wrote_gate, "the waiver was not recorded"
        if order.kind == "run":
            wanted = set(order.line.jobs).intersection(ledger.required(sha)) - ledger.waived(sha)
            assert order.wrote_gate or not wanted, "the run was refused"
            assert not started & ledger.waived(sha), "a waived job was started"
            self._hold_selection(order, sha, wanted, started)
        else:
            assert not started, "it started jobs"
        if order.wrote_gate and order.kind != "kill":
            self._hold_verdict(sha, seen)

    # 6. No work twice

    def _hold_selection(self, order, sha, wanted, started):
        ledger = self.ledger
        recent = [other for other in ledger.orders if other.on_the_pull and other.sha and other is not order]
        recent = sorted(recent, key=lambda other: other.planned)[-3:]
        merge_base = self.repo.objects.merge_base(self.pull.github.sha, sha)
        searched = [*recent, *(other for other in ledger.on(merge_base) if other.kind == "push")]
        for job in wanted - started:
            passed = any(result.passed for result in ledger.results(sha, job))
            assert passed and not order.line.repeats, f"{job} was not started"
        if TEST in started and BUILD not in started:
            entry = order.pipeline.entry(TEST)
            assert not runner.build_failed(self.repo, order.pipeline.run, entry), "the test's build is not to be had"
        if order.line.repeats or self._ever_troubled:
            return
        for job in started.intersection(ledger.required(sha)):
            passes = self._standing(ledger.results(sha, job))
            if job == BUILD and TEST in started and not all(self._has_outputs(result.order) for result in passes):
                continue
            fresh = [result for result in passes if order.planned - result.order.planned < REUSE_WINDOW]
            assert not any(result.order in searched for result in fresh), f"{job} had passed, and was run again"

    def _has_outputs(self, order):
        name = next(name for name, job in order.jobs.items() if job == BUILD)
        outputs = [each for each in order.pipeline.run.artifacts if each.name.startswith("ci-bot-outputs-")]
        return any(each.expires > self.repo.clock.now() and each.name[-32:] in name for each in outputs)
