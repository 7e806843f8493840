"""A handler for each verb. Each takes its own type of command, and a `CommandRequest` that says who gave it where."""
