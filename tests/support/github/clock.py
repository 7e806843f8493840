"""GitHub's time. The bot reads the real clock, so time passes here by making all that has happened older."""

import time
from datetime import UTC, datetime


class Clock:
    def __init__(self):
        self._skipped = 0

    def now(self):
        return int(time.time()) + self._skipped

    def age(self, seconds):
        self._skipped += seconds

    def tick(self):
        """The moment of something new, a second after all that came before."""
        self.age(1)
        return self.now()

    def stamp(self, moment):
        return None if moment is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment - self._skipped))

    def parse(self, text):
        parsed = datetime.fromisoformat(text)
        return int(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()) + self._skipped
