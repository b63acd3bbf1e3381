"""Seeded inputs for the triage recipe."""

import random
from pathlib import Path

SERVICES = [f"service-{number:02}" for number in range(40)]
BIAS, CHANGED_BIAS = -1.1, -1.3


def write_owners(folder: Path) -> Path:
    path = folder / "owners.csv"
    path.write_text("service,team\n" + "".join(f"{name},team-{n % 8}\n" for n, name in enumerate(SERVICES)))
    return path


def write_events(folder: Path, rows: int, seed: int) -> Path:
    """One row in fifty repeats an id, one in a hundred lacks its errors, one in twenty is an incident."""
    path = folder / f"events-{rows}-{seed}.csv"
    if path.exists():
        return path
    rng = random.Random(seed)
    with path.open("w") as file:
        file.write("event_id,service,errors,requests,latency_ms\n")
        for row in range(rows):
            incident = row % 20 == 3
            requests = 50 + int(rng.random() * 450)
            errors = "" if row % 100 == 5 else int(rng.random() * requests * (0.4 if incident else 0.02))
            latency = int(300 + rng.random() * 600 if incident else 30 + rng.random() * 50)
            file.write(f"ev{row - (row % 50 == 1)},{rng.choice(SERVICES)},{errors},{requests},{latency}\n")
    return path
