"""The bot's side of a pull request's conversation: one live comment, and short replies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ci_bot.bot import Bot
from ci_bot.forge import Comment
from ci_bot.render.marker import CommentMarker, read_marker, with_marker

#: Results are looked for on this many; `reconcile` looks for a lost run on all that are remembered.
RECENT_COMMITS = 3
REMEMBERED_COMMITS = 12
REMEMBERED_EXPERIMENTS = 8
REMEMBERED_ANSWERS = 50


@dataclass
class Thread:
    bot: Bot
    pull: int

    @cached_property
    def comments(self) -> list[Comment]:
        return self.bot.forge.comments(self.pull)

    @cached_property
    def _marked(self) -> list[tuple[Comment, CommentMarker]]:
        own = [comment for comment in self.comments if comment.is_own]
        return [(comment, marker) for comment in own if (marker := read_marker(comment.body))]

    @cached_property
    def _live(self) -> tuple[Comment | None, CommentMarker]:
        return next(((comment, marker) for comment, marker in reversed(self._marked) if marker.live), (None, CommentMarker()))

    @property
    def all_commits(self) -> tuple[str, ...]:
        """Those of the last pipelines, newest first. Only a lead: anyone with write access can edit a comment."""
        return self._live[1].commits[:REMEMBERED_COMMITS]

    @property
    def commits(self) -> tuple[str, ...]:
        return self.all_commits[:RECENT_COMMITS]

    @property
    def experiments(self) -> dict[int, str]:
        """The run and the commit of each experiment that has not reported. No status points to them."""
        return dict(islice(self._live[1].experiments.items(), REMEMBERED_EXPERIMENTS))

    def shows_running(self, run_id: int) -> bool:
        return self._live[1].running == run_id

    def has_answered(self, comment_id: int) -> bool:
        return any(comment_id in marker.answers for _, marker in self._marked)

    def has_refused(self, run_id: int) -> bool:
        """On its first attempt: a later one is always refused, and says nothing of the first."""
        return any(marker.refused and marker.by == f"{run_id}.1" for _, marker in self._marked)

    def has_spoken_of(self, run_id: int) -> bool:
        return any(marker.about == run_id for _, marker in self._marked)

    def reply(self, text: str, answers: int | None, *, about: int | None = None, refused: bool = False) -> None:
        marker = CommentMarker(by=self._signature, answers=(answers,) if answers else (), refused=refused, about=about)
        self.bot.forge.post(self.pull, with_marker(marker, text))

    def show(
        self,
        text: str,
        *,
        notify: bool,
        answers: int | None,
        running: int | None,
        ran_on: str | None = None,
        experiments: Mapping[int, str] | None = None,
    ) -> None:
        """Edits the live comment; or, to notify people, posts a new one and folds the old."""
        old, known = self._live
        marker = CommentMarker(
            live=True,
            by=self._signature,
            answers=tuple(dict.fromkeys(filter(None, (answers, *known.answers))))[:REMEMBERED_ANSWERS],
            running=running,
            commits=tuple(dict.fromkeys(filter(None, (ran_on, *known.commits))))[:REMEMBERED_COMMITS],
            experiments=self.experiments if experiments is None else dict(experiments),
        )
        # One reconcile can conclude several lost runs, and one notification will do.
        has_just_notified = known.by == self._signature and known.running != self.bot.run_id
        if old and (has_just_notified or not notify) and self.bot.forge.edit(old, with_marker(marker, text)):
            return
        self.bot.forge.post(self.pull, with_marker(marker, text))
        if old:
            self.bot.forge.minimize(old)

    @property
    def _signature(self) -> str:
        # It makes each body unique, by which a post whose answer was lost is found again.
        return f"{self.bot.run_id}.{self.bot.attempt}"
