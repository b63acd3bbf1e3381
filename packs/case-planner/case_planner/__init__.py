"""From written test cases to the data and commands that run them."""

from case_planner.verbs import pack

__all__ = ["pack"]
