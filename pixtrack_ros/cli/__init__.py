"""The `pixtrack` command: one module for each subcommand."""
