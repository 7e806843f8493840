"""From results to Markdown. `board` is what is known, `comment` and `replies` say it, and `text` keeps text text."""
