"""One process of the bot: its forge, its policy and its run, and what it has read so far."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from ci_bot import __version__
from ci_bot.errors import InputError
from ci_bot.handlers.forge import Forge
from ci_bot.handlers.ledger import Ledger
from ci_bot.handlers.revision import Revision
from ci_bot.matrix.schema import MATRIX_FILE
from ci_bot.model.checklist import Checklist
from ci_bot.model.index import Basis, Entry
from ci_bot.policy import POLICY_FILE, Policy, load_policy


@dataclass(frozen=True)
class ConfigPaths:
    matrix: str = MATRIX_FILE
    policy: str = POLICY_FILE


@dataclass(frozen=True)
class Bot:
    forge: Forge
    #: The default branch's head, which alone says who may do what.
    policy_commit: str
    run_id: int
    attempt: int = 1
    files: ConfigPaths = field(default_factory=ConfigPaths)
    _policies: dict[str, Policy] = field(default_factory=dict)
    _revisions: dict[tuple[str, Basis], Revision] = field(default_factory=dict)
    _checklists: dict[tuple[str, str, Basis], Checklist] = field(default_factory=dict)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.forge)

    @property
    def policy(self) -> Policy:
        return self._policy_at(self.policy_commit)

    def _policy_at(self, commit: str) -> Policy:
        if commit not in self._policies:
            self._policies[commit] = load_policy(self.forge.file(commit, self.files.policy), self.files.policy)
        return self._policies[commit]

    def basis(self, base: str | None) -> Basis:
        return Basis(self.policy_commit, __version__, base)

    def revision(self, commit: str, basis: Basis) -> Revision:
        if (commit, basis) not in self._revisions:
            policy = self._policy_at(basis.policy_commit)
            self._revisions[commit, basis] = Revision(self.forge, commit, basis, policy, self.files.matrix)
        return self._revisions[commit, basis]

    def context(self, tier: str | None) -> str:
        return f"{self.policy.gate}/{tier}" if tier else self.policy.gate

    def tier(self, context: str) -> str | None:
        return context[len(self.policy.gate) + 1 :] or None

    def checklist(self, commit: str, context: str, entry: Entry) -> Checklist:
        """What a status requires, as the entry saw it. Empty where the matrix is not valid, which never passes."""
        key = (commit, context, entry.basis)
        if key not in self._checklists:
            tier = self.tier(context)
            try:
                revision = self.revision(commit, entry.basis)
                self._checklists[key] = revision.checklist(tier, against_base=bool(entry.pull) and not tier)
            except InputError:
                self._checklists[key] = Checklist()
        return self._checklists[key]

    def knowing(self, policy: Policy, checklists: dict[tuple[str, str, Basis], Checklist]) -> Self:
        """Takes over what `plan` worked out, which spares `report` the two files and the tree."""
        self._policies[self.policy_commit] = policy
        self._checklists.update(checklists)
        return self
