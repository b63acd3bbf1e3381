"""The eight roles. Each is a function that the workflow runs as a journaled step."""
