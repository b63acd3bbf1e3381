"""A module per group of commands. Each has a Typer `app`."""
