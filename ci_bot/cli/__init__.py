"""The command line. A subcommand is a module with `EXAMPLES`, `add_arguments(parser)` and `run(args) -> Output`."""
