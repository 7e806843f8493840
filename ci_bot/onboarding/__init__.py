"""The two commands that help a project adopt the bot.

`ci-bot init` writes the bot's files into a repository. Start with `install.py`.

- `draft` decides what the first matrix holds. `arch_choice` picks its arch list, and `scope` its `ignore` and `inputs`.
- `scripts` reads the project's build scripts, `builds` works out how to run them, and `build_targets` writes their
  targets. `triton` and `archives` do the same for Triton kernels and for cubin archives.
- The sources that no build has are read by `sources`, tried by `screening` and `trial`, and put into targets by
  `grouping` and `patterns`.
- `starters` renders the matrix and the policy. `workflows` and `shipped` supply the other files.

`ci-bot doctor` checks this machine (`machine.py`) and the repository (`repository.py`), and reports findings
(`finding.py`).
"""
