"""What a handler gives back to the forge that called it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ci_bot.model.job import JobStart
from ci_bot.pipeline.start import Pipeline
from ci_bot.render.comment import render_report
from ci_bot.render.report import CommitReport


@dataclass(frozen=True)
class Response:
    """What a handler has to say, and the jobs that the forge must now start."""

    #: A short answer in Markdown. If there is none, `text` is the report.
    message: str = ""
    report: CommitReport | None = None
    #: It is set only if jobs are to start. The forge hands it to `on_pipeline_end` when they have ended.
    pipeline: Pipeline | None = None
    starts: Sequence[JobStart] = ()
    fail_fast: bool = True

    @cached_property
    def text(self) -> str:
        """The Markdown for the job summary or the terminal."""
        return self.message or (render_report(self.report) if self.report else "")
