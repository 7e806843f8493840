"""The few objects that every handler works with."""

from ci_bot.configuration import ConfigPaths, Configuration
from ci_bot.forge import Forge
from ci_bot.gate.reader import EvidenceReader
from ci_bot.gate.statuses import StatusKeeper
from ci_bot.policy import Policy


class Bot:
    """One process of the bot, which handles one event within one workflow run."""

    def __init__(self, forge: Forge, policy_commit: str, paths: ConfigPaths, run_id: int, attempt: int = 1) -> None:
        self.forge = forge
        self.run_id = run_id
        #: It is 1 at first, and grows each time that someone presses "Re-run".
        self.attempt = attempt
        self.config = Configuration(forge, policy_commit, paths)
        self.reader = EvidenceReader(forge, self.config)
        self.statuses = StatusKeeper(forge, self.config, self.reader, run_id)

    @property
    def policy(self) -> Policy:
        return self.config.policy
