"""Plain pandas, which caches nothing."""

from pathlib import Path

from benchmarks.contenders import Triage, steps


def start(folder: Path) -> Triage:
    triage = steps.chain(lambda step: step)
    return lambda events, owners, bias: triage(events.read_text(), owners.read_text(), bias)
