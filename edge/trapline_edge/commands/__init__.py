"""The camera's subcommands."""
