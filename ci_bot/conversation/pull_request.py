"""The bot's side of the conversation on a pull request: one live comment, and short replies.

The *live comment* shows the state of the jobs, and the bot keeps it current. Its hidden first line, the marker, also
remembers the commits of the last pipelines and the comments that were answered. Anyone with write access can edit a
comment, so the marker only tells the bot where to look. What it finds there, it checks against the statuses.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ci_bot.bot import Bot
from ci_bot.forge import Comment
from ci_bot.render.comment import render_report
from ci_bot.render.marker import CommentMarker, read_marker, with_marker
from ci_bot.render.report import CommitReport

#: A command looks for earlier results on this many commits. `reconcile` looks for lost runs on all remembered ones.
RECENT_COMMITS = 3
REMEMBERED_COMMITS = 12
REMEMBERED_EXPERIMENTS = 8
REMEMBERED_ANSWERS = 50


@dataclass
class Conversation:
    """The comments of one pull request. They are read once, when they are first needed."""

    bot: Bot
    pull_number: int

    @cached_property
    def comments(self) -> list[Comment]:
        return self.bot.forge.comments(self.pull_number)

    @property
    def remembered_commits(self) -> tuple[str, ...]:
        """The commits of the last pipelines, newest first."""
        return self._live_marker.commits[:REMEMBERED_COMMITS]

    @property
    def recent_commits(self) -> tuple[str, ...]:
        return self.remembered_commits[:RECENT_COMMITS]

    @property
    def experiments(self) -> dict[int, str]:
        """By run, the commit of each experiment that has not reported yet. No status leads to these runs."""
        return dict(islice(self._live_marker.experiments.items(), REMEMBERED_EXPERIMENTS))

    def shows_running(self, run_id: int) -> bool:
        return self._live_marker.running == run_id

    def has_answered(self, comment_id: int) -> bool:
        return any(comment_id in marker.answers for _, marker in self._marked)

    def has_refused(self, run_id: int) -> bool:
        """Whether the run's first attempt refused its command. Later attempts always refuse, and do not count."""
        return any(marker.refused and marker.by == f"{run_id}.1" for _, marker in self._marked)

    def has_spoken_of(self, run_id: int) -> bool:
        return any(marker.about == run_id for _, marker in self._marked)

    def reply(self, text: str, answers: int | None, *, about: int | None = None, refused: bool = False) -> None:
        """Posts a short comment. `answers` is the id of the comment that it replies to."""
        marker = CommentMarker(by=self._signature, answers=(answers,) if answers else (), refused=refused, about=about)
        self.bot.forge.post(self.pull_number, with_marker(marker, text))

    def show(
        self,
        report: CommitReport,
        *,
        notify: bool = True,
        answers: int | None = None,
        ran_on: str | None = None,
        experiments: Mapping[int, str] | None = None,
    ) -> None:
        """Puts the report into the live comment.

        An edit notifies nobody. So under `notify` this posts a new live comment, and folds the old one away.
        """
        old, known = self._live_comment, self._live_marker
        marker = CommentMarker(
            live=True,
            by=self._signature,
            answers=tuple(dict.fromkeys(filter(None, (answers, *known.answers))))[:REMEMBERED_ANSWERS],
            running=report.running,
            commits=tuple(dict.fromkeys(filter(None, (ran_on, *known.commits))))[:REMEMBERED_COMMITS],
            experiments=self.experiments if experiments is None else dict(experiments),
        )
        body = with_marker(marker, render_report(report))
        # One reconcile can finish several lost runs of a pull request, and one notification is enough for them all.
        has_just_notified = known.by == self._signature and known.running != self.bot.run_id
        if old and (has_just_notified or not notify) and self.bot.forge.edit(old, body):
            return
        self.bot.forge.post(self.pull_number, body)
        if old:
            self.bot.forge.minimize(old)

    @cached_property
    def _marked(self) -> list[tuple[Comment, CommentMarker]]:
        own = [comment for comment in self.comments if comment.is_own]
        return [(comment, marker) for comment in own if (marker := read_marker(comment.body))]

    @property
    def _live_comment(self) -> Comment | None:
        return next((comment for comment, marker in reversed(self._marked) if marker.live), None)

    @property
    def _live_marker(self) -> CommentMarker:
        return next((marker for _, marker in reversed(self._marked) if marker.live), CommentMarker())

    @property
    def _signature(self) -> str:
        # It makes each comment's text unique. If GitHub's answer to a post is lost, the forge looks for that text.
        return f"{self.bot.run_id}.{self.bot.attempt}"
