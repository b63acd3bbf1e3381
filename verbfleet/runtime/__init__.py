"""Columns, canonical JSON and the helpers that nodes share. Runs only in the sandbox."""
