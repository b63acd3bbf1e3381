"""What every part of the benchmark is given."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.report import Report


@dataclass(frozen=True)
class Bench:
    report: Report
    data: Path
    """Generated inputs, which a later run may find there."""
    scratch: Path
    """An empty folder, removed after the part."""
    peers_python: str
    release_command: Path | None
    small: bool
    asked_rounds: int | None

    def size(self, full: int) -> int:
        return max(full // 100, 1) if self.small else full

    def rounds(self, usual: int) -> range:
        return range(self.asked_rounds or (1 if self.small else usual))
