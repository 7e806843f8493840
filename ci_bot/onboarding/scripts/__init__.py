"""Reads a project's build scripts without running them.

- `text` lists the scripts. `cmake` and `makefile` read those two languages, and `make_functions` expands make's `$(…)`.
- `dry_run` works out the commands that make would run.
- `arch_words` reads the spellings of architectures, `arch_lists` finds a script's list, and `overrides` finds what
  would override a job's list.
"""
