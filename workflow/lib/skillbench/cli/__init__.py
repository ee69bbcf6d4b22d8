"""The `skillbench` command, with one module for each subcommand."""
