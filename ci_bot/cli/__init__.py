"""The command line: arguments come in, and text or JSON goes out. Start reading at `main`.

Each subcommand is a module of the same name, with `EXAMPLES`, `add_arguments(parser)` and `run(args)`, which returns a
`CommandOutput`. To add one, write that module and list it in `main.SUBCOMMANDS`. The other modules hold what several
subcommands share.
"""
