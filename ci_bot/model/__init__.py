"""The immutable data that every layer shares, such as architectures, jobs, their results and a commit's files.

Start reading at `job`. A job has three shapes:
- `matrix.definitions.JobDefinition` is what the matrix asks for.
- `job.Job` is what a runner is handed.
- `result.JobResult` is what came of it.

This file imports nothing, so that `arch`, `archlist`, `image` and `result` load quickly, without pydantic.
"""
