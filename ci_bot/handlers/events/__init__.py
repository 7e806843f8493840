"""A handler for each thing that can happen, such as a comment, a push or the end of a pipeline."""
