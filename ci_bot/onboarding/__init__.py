"""The two commands that help a project adopt the bot.

`ci-bot init` writes the bot's files into a repository. Start with `install.py`.

- `draft` decides what the first matrix holds. It learns about the project from `files`, `builds`, `sources` and
  `archives`, tries the sources with `screening` and `trial`, and forms targets with `grouping` and `patterns`.
- `starters` renders the matrix and the policy. `workflows` and `shipped` supply the other files.

`ci-bot doctor` checks this machine (`machine.py`) and the repository (`repository.py`), and reports findings
(`finding.py`).
"""
