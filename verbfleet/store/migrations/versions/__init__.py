"""Revisions count up from 0001, and each file is named `v<revision>_<what>.py`."""
