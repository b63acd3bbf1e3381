"""Each step under `joblib.Memory`."""

from pathlib import Path

from joblib import Memory

from benchmarks.contenders import Triage, steps


def start(folder: Path) -> Triage:
    triage = steps.chain(Memory(folder, verbose=0).cache)
    return lambda events, owners, bias: triage(events.read_text(), owners.read_text(), bias)
