"""The values of the secrets on this machine, and which of them a job's commands get."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ci_bot.masking import MIN_SECRET_CHARACTERS
from ci_bot.model.job import Job

#: The workflow hands a secret to the bot under this prefix. So a secret called BASH_ENV or UV_INDEX changes nothing in
#: the action's own steps, and a variable of the machine cannot stand in for a secret that the repository lacks.
WORKFLOW_PREFIX = "CI_BOT_SECRET_"


@dataclass(frozen=True)
class JobSecrets:
    """The secrets of one job, by name. No value appears in its `repr`, which could reach a log."""

    #: Those that the job's commands get. One that is unset is empty here.
    granted: Mapping[str, str] = field(repr=False)
    #: Those that must be in nothing that the job leaves: its own, and those of other targets that this machine has.
    hidden: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls, job: Job, environ: Mapping[str, str], prefix: str) -> "JobSecrets":
        granted = {name: environ.get(prefix + name, "") for name in job.recipe.secrets}
        others = {name: environ.get(prefix + name, "") for name in job.withheld_secrets}
        # A short value turns up in files by chance, and that must not fail a job which never had the secret.
        hidden = {name: value for name, value in others.items() if len(value.strip()) >= MIN_SECRET_CHARACTERS}
        return cls(granted, hidden | {name: value for name, value in granted.items() if value.strip()})

    @property
    def missing(self) -> list[str]:
        return [name for name, value in self.granted.items() if not value.strip()]
