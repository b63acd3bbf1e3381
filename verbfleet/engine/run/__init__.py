"""Runs a plan in the sandbox, reusing the steps that the cache holds."""
