"""One job, from its inputs to its result. `run` is the way in."""
