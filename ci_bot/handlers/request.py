"""A command on a pull request, and the checks that it must pass. Each refusal gives the line to paste."""

from dataclasses import dataclass
from functools import cached_property

from ci_bot.commands.types import Command, Refusal
from ci_bot.errors import quoted
from ci_bot.bot import Bot
from ci_bot.forge import Comment
from ci_bot.forge import PullRequest
from ci_bot.conversation.pull_request import Thread
from ci_bot.gate.history import Action
from ci_bot.gate.history import HistoryEntry
from ci_bot.policy import Permission, Role


@dataclass(frozen=True)
class Request:
    bot: Bot
    command: Command
    pull: PullRequest
    thread: Thread
    #: None where the policy runs the pull request without one.
    comment: Comment | None

    @property
    def comment_id(self) -> int | None:
        return self.comment.id if self.comment else None

    @property
    def author(self) -> str:
        return self.comment.author if self.comment else ""

    @cached_property
    def _permission(self) -> Permission | None:
        return self.bot.forge.permission(self.author)

    @cached_property
    def base(self) -> str | None:
        return self.bot.forge.merge_base(self.pull)

    @property
    def line(self) -> str:
        """The command, to be given again."""
        return self.command.on(self.pull.head) if self.pull.is_fork else self.command.line

    def entry(self, action: Action, *, with_base: bool = True) -> HistoryEntry:
        basis = self.bot.basis(self.base if with_base else None)
        return HistoryEntry(self.bot.run_id, action, basis, self.pull.number, self.comment_id, self.author)

    def holds(self, role: Role) -> bool:
        return role.held_by(self.author, self._permission)

    def require_run_role(self) -> None:
        roles = self.bot.policy.roles
        if not self.holds(roles.override):
            self._require(roles.run, "run")

    def require_override_role(self) -> None:
        self._require(self.bot.policy.roles.override, "override")

    def _require(self, role: Role, name: str) -> None:
        if not self.holds(role):
            raise Refusal(
                f"{quoted(self.author)} does not hold the {name} role, which takes {role.permission} permission or a "
                f"place in `roles.{name}.users` of {self.bot.files.policy}. Someone who does can paste this line.",
                self.line,
            )

    def require_open(self) -> None:
        if not self.pull.is_open:
            raise Refusal("This pull request is closed. Reopen it first.", self.line)

    def require_named_head(self, *, of_forks: bool = True) -> None:
        """A comment does not say which commit its author saw; only a full SHA does."""
        named, paste = self.command.commit, self.command.on(self.pull.head)
        if named is None and self.pull.is_fork and of_forks:
            cause = "This code comes from a fork, so the command must name its commit in full, with `--commit`."
            raise Refusal(f"{cause} Review the head, then paste this line.", paste)
        if named is not None and named != self.pull.head:
            is_short = self.pull.head.startswith(named)
            cause = (
                "is too short: `--commit` takes the full SHA" if is_short else "is not the head of this pull request"
            )
            raise Refusal(f"{quoted(named)} {cause}. Review the head, then paste this line.", paste)

    def head_is_as_seen(self) -> bool:
        if self.comment is None:
            return False
        return self.command.commit == self.pull.head or not self.bot.forge.may_have_moved(
            self.pull, self.comment.created_at
        )

    def require_unmoved_head(self) -> None:
        if not self.head_is_as_seen():
            raise Refusal(
                "The branch may have had a push since your comment, and an override holds only for the commit that "
                "its author saw. Review the head, then paste this line.",
                self.command.on(self.pull.head),
            )

    def require_turn(self) -> None:
        """Runs reach the bot in no fixed order, so a command that a later one has overtaken does nothing."""
        own = self.comment_id or 0
        for entry in self.bot.ledger.index(self.pull.head, self.bot.policy.gate).entries:
            if entry.comment_id and entry.comment_id >= own:
                cause = "was carried out already" if entry.comment_id == own else "is superseded by a later one"
                raise Refusal(
                    f"This command {cause}, so nothing was done. If you still want it, give it again.", self.line
                )
