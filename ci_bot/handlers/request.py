"""Who gave a command and where, and the checks that a command must pass. Each refusal gives a line to paste."""

from dataclasses import dataclass
from functools import cached_property

from ci_bot.bot import Bot
from ci_bot.commands.types import CommandOnCommit, Refusal
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import quoted
from ci_bot.forge import Comment, PullRequest
from ci_bot.gate.history import Action, HistoryEntry
from ci_bot.policy import Permission, Role


@dataclass(frozen=True)
class CommandRequest:
    """The circumstances of one command: the pull request, and the comment that held the command."""

    bot: Bot
    pull: PullRequest
    conversation: Conversation
    #: It is None when the policy starts a pipeline without a comment.
    comment: Comment | None

    @property
    def comment_id(self) -> int | None:
        return self.comment.id if self.comment else None

    @property
    def author(self) -> str:
        return self.comment.author if self.comment else ""

    @cached_property
    def merge_base(self) -> str | None:
        return self.bot.forge.merge_base(self.pull)

    def entry(self, action: Action, *, with_base: bool = True) -> HistoryEntry:
        """The entry that records this command in the status history."""
        pinned = self.bot.config.pin(self.merge_base if with_base else None, is_fork=self.pull.is_fork)
        return HistoryEntry(self.bot.run_id, action, pinned, self.pull.number, self.comment_id, self.author)

    def line_to_paste(self, command: CommandOnCommit) -> str:
        """The line that gives the command again. On a fork's pull request it must name the commit."""
        return command.line_for(self.pull.head) if self.pull.is_fork else command.line

    def holds(self, role: Role) -> bool:
        return role.held_by(self.author, self._permission)

    def has_seen_head(self, command: CommandOnCommit) -> bool:
        """Whether the head is certain to be the commit that the command's author was looking at."""
        if self.comment is None:
            return False
        return command.commit == self.pull.head or not self.bot.forge.may_have_moved(self.pull, self.comment.created_at)

    def require_run_role(self, command: CommandOnCommit) -> None:
        roles = self.bot.policy.roles
        if not self.holds(roles.override):
            self._require_role(command, roles.run, "run")

    def require_override_role(self, command: CommandOnCommit) -> None:
        self._require_role(command, self.bot.policy.roles.override, "override")

    def require_open(self, command: CommandOnCommit) -> None:
        if not self.pull.is_open:
            raise Refusal("This pull request is closed. Reopen it first.", self.line_to_paste(command))

    def require_named_head(self, command: CommandOnCommit, *, of_forks: bool = True) -> None:
        """`--commit` must be the head in full, and a fork's pull request must have it.

        A comment does not say which commit its author saw, and the fork's owner can push at any moment.
        """
        named, paste = command.commit, command.line_for(self.pull.head)
        if named is None and self.pull.is_fork and of_forks:
            cause = "This code comes from a fork, so the command must name its commit in full, with `--commit`."
            raise Refusal(f"{cause} Review the head, then paste this line.", paste)
        if named is not None and named != self.pull.head:
            is_short = self.pull.head.startswith(named)
            cause = (
                "is too short: `--commit` takes the full SHA" if is_short else "is not the head of this pull request"
            )
            raise Refusal(f"{quoted(named)} {cause}. Review the head, then paste this line.", paste)

    def require_unmoved_head(self, command: CommandOnCommit) -> None:
        if not self.has_seen_head(command):
            raise Refusal(
                "The branch may have had a push since your comment, and an override holds only for the commit that "
                "its author saw. Review the head, then paste this line.",
                command.line_for(self.pull.head),
            )

    def require_turn(self, command: CommandOnCommit) -> None:
        """GitHub starts runs in no fixed order. A command that a later comment has overtaken must do nothing."""
        own = self.comment_id or 0
        for entry in self.bot.reader.history(self.pull.head).entries:
            if entry.comment_id and entry.comment_id >= own:
                cause = "was carried out already" if entry.comment_id == own else "is superseded by a later one"
                raise Refusal(
                    f"This command {cause}, so nothing was done. If you still want it, give it again.",
                    self.line_to_paste(command),
                )

    @cached_property
    def _permission(self) -> Permission | None:
        return self.bot.forge.permission(self.author)

    def _require_role(self, command: CommandOnCommit, role: Role, name: str) -> None:
        if not self.holds(role):
            raise Refusal(
                f"{quoted(self.author)} does not hold the {name} role, which takes {role.permission} permission or a "
                f"place in `roles.{name}.users` of {self.bot.config.paths.policy}. "
                "Someone who does can paste this line.",
                self.line_to_paste(command),
            )
