"""The calls that make entities and take steps: how they are declared, sent, and written as commands."""
