"""From a comment's text to a typed command, or to a refusal that says what to type."""
