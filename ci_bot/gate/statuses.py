"""Writes a commit's statuses. Every status that the bot sets, the gate's or a tier's, is set here."""

import logging
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from ci_bot.configuration import Configuration
from ci_bot.errors import EnvironmentFault
from ci_bot.forge import Forge
from ci_bot.gate.deleted_runs import with_failures_noted
from ci_bot.gate.evidence import Evidence, are_repeats_finished
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.gate.links import links_for
from ci_bot.gate.reader import EvidenceReader
from ci_bot.gate.verdict import StatusSnapshot, decide, fit_description, skip_in_force, waits_for
from ci_bot.model.required import RequiredJobs
from ci_bot.model.status import CommitStatus

MAX_WRITES = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StatusKeeper:
    """Keeps statuses current: it reads the evidence, asks `verdict.decide`, and writes the answer."""

    forge: Forge
    config: Configuration
    reader: EvidenceReader
    #: The run that this process belongs to.
    run_id: int

    def write_verdict(self, commit: str, context: str, entry: HistoryEntry) -> StatusSnapshot:
        """Adds the entry to the status's history, and sets the status to the verdict that follows.

        GitHub has no way to write only if nothing has changed. So the list is read again after the write, and if
        another run has written in between, the verdict is worked out and written afresh.
        """
        for _ in range(MAX_WRITES):
            before = self.reader.history(commit, context)
            snapshot, parts = self._judge(commit, context, before, entry)
            for status in (*parts, snapshot.status):
                self._write(commit, status, before)
            self.reader.reread_statuses(commit)
            written = {new.url for new in self.reader.history(commit, context).statuses if new.id > before.last_id}
            is_alone = written <= {status.url for status in (*parts, snapshot.status)}
            if is_alone and not self._awaited_rerun_has_ended(snapshot.status):
                return snapshot
            _log.debug("Another run has moved on since %s was read, so its verdict is worked out again.", context)
            self.reader.forget_runs(but=self.run_id)
        raise EnvironmentFault(
            f"other runs keep writing {context} on {commit}. Give the command again once they are done."
        )

    def refresh_verdict(self, commit: str, context: str) -> StatusSnapshot | None:
        """Writes the status again if its verdict has changed without a new command. Otherwise it returns None."""
        history = self.reader.history(commit, context)
        if not (history.entries and history.current):
            return None
        now = history.current
        due = self._judge(commit, context, history, history.entries[-1])[0].status
        if (due.state, due.description, due.linked_run) == (now.state, now.description, now.linked_run):
            return None
        return self.write_verdict(commit, context, history.entries[-1])

    def write_error(self, commit: str, context: str, cause: str, run_id: int) -> CommitStatus:
        """Says that an event could not be planned. It has no pull request to comment on, so the status says why."""
        status = CommitStatus(context, "error", fit_description(cause), self.forge.run_url(run_id))
        self._write(commit, status, self.reader.history(commit, context))
        return status

    def write_hint(self, commit: str) -> CommitStatus:
        """Gives a commit on which nothing has run a pending gate that says what to type."""
        hint = self._hint()
        self._write(commit, hint, self.reader.history(commit))
        # Another pull request on the same commit may have set the gate meanwhile, and the hint must not bury that.
        self.reader.reread_statuses(commit)
        if entries := self.reader.history(commit).entries:
            self.write_verdict(commit, hint.context, entries[-1])
        return hint

    def current_gate(self, commit: str) -> CommitStatus:
        """The gate as it is now, or the hint if the commit has none."""
        return self.reader.history(commit).current or self._hint()

    def snapshot(self, commit: str, context: str, if_untouched: RequiredJobs) -> StatusSnapshot:
        """The status as it is now, with no write. `if_untouched` is what it requires if it has no history yet."""
        history = self._with_borrowed(commit, context, self.reader.history(commit, context))
        required = self.required_jobs(commit, context, history.deciding) if history.deciding else if_untouched
        return StatusSnapshot(history.current or self._hint(), history, required, self.reader.evidence(history))

    def required_jobs(self, commit: str, context: str, entry: HistoryEntry) -> RequiredJobs:
        """The jobs that a status requires under the versions that this entry pins."""
        return self.config.required_jobs(commit, context, entry.pinned, on_pull=bool(entry.pull))

    def _hint(self) -> CommitStatus:
        policy = self.config.policy
        description = f"Comment {policy.prefix} run to build and test this commit"
        return CommitStatus(policy.gate, "pending", description, self.forge.run_url(self.run_id))

    def _write(self, commit: str, status: CommitStatus, before: StatusHistory) -> None:
        _log.debug("Setting %s on %.12s to %s: %s", status.context, commit, status.state, status.description)
        self.forge.set_status(commit, status, after=before.last_id)

    def _awaited_rerun_has_ended(self, status: CommitStatus) -> bool:
        """Whether the status waits for a re-run whose jobs have ended by now.

        That run's report refreshes the statuses that wait for it, but it may have looked before this one was written.
        """
        run_id = status.linked_run
        return run_id is not None and waits_for(status, run_id) and are_repeats_finished(self.forge.jobs(run_id))

    def _judge(
        self, commit: str, context: str, before: StatusHistory, entry: HistoryEntry
    ) -> tuple[StatusSnapshot, list[CommitStatus]]:
        """The status that is due once the history has this entry, and the statuses that hold parts of a long link."""
        prefix = self.config.policy.prefix
        if before.entry_of(entry.run_id):
            # The jobs that the entry noted as failed when it was first written may have passed since.
            entry = replace(entry, failed=())
        history = self._with_borrowed(commit, context, replace(before, writing=entry))
        required, evidence = RequiredJobs(), Evidence()
        # A skip needs neither of these, and it must work on the day when GitHub cannot give them.
        with suppress(EnvironmentFault) if skip_in_force(history) else nullcontext():
            required = self.required_jobs(commit, context, history.deciding or entry)
            evidence = self.reader.evidence(history)
        verdict = decide(history, required, evidence, prefix)
        if verdict.state == "success" and not skip_in_force(history):
            # Only a green status says which jobs ran no test, so only then are the job results worth their requests.
            evidence = replace(evidence, ran_no_test=self.reader.ran_no_test(required.jobs, evidence.records))
            verdict = decide(history, required, evidence, prefix)
        runs = sorted({record.run_id for record in evidence.records})
        _log.debug("The verdict on %s is %s, from the job records of the runs %s.", context, verdict.state, runs)
        fields = with_failures_noted(entry, required.jobs, evidence, before).fields()
        *part_links, link = links_for(self.forge.run_url(verdict.run_id or entry.run_id), fields)
        known = {status.url.partition("?")[2] for status in before.statuses}
        new_links = [url for url in part_links if url.partition("?")[2] not in known]
        description = f"Recording a long command; {prefix} run if it stays so"
        parts = [CommitStatus(context, "pending", description, url) for url in new_links]
        status = CommitStatus(context, verdict.state, verdict.description, link)
        return StatusSnapshot(status, history, required, evidence), parts

    def _with_borrowed(self, commit: str, context: str, history: StatusHistory) -> StatusHistory:
        """Adds the entries of the commit's other statuses that count for this one. This is only for a pull request.

        A tier's status takes over the gate's waivers. The gate takes over the commit's last builds that no comment
        asked for, such as a dispatch on the branch.
        """
        if not (history.deciding and history.deciding.pull):
            return history
        histories, gate = self.reader.histories(commit), self.config.policy.gate
        if context != gate:
            waivers = [entry for entry in histories.get(gate, StatusHistory()).entries if entry.waives]
            return replace(history, borrowed=tuple(waivers))
        return replace(history, borrowed=tuple(entry for other in histories.values() for entry in other.last_builds))
