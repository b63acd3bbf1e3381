"""Garbage collection, backup and restore."""
