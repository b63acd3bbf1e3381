"""The triage recipe in each tool. A module has `start(folder)`, which returns a `Triage`."""

from collections.abc import Callable
from pathlib import Path

Triage = Callable[[Path, Path, float], str]
"""From the events file, the owners file and the bias of step 8, to the report."""
