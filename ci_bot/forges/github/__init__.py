"""GitHub: `events` takes what a workflow gives, `forge` and `hub` call the API through `api`."""
