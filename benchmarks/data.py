"""Generated inputs, the same in every run."""

import random
import subprocess
import sys
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import duckdb

SERVICES = [f"service-{number:02}" for number in range(40)]
BIAS, CHANGED_BIAS = -1.1, -1.3
FIRST_DAY = date(2025, 1, 1)


def write_owners(folder: Path) -> Path:
    path = folder / "owners.csv"
    path.write_text("service,team\n" + "".join(f"{name},team-{n % 8}\n" for n, name in enumerate(SERVICES)))
    return path


def write_events(folder: Path, rows: int, seed: int) -> Path:
    """One row in fifty repeats an id, one in a hundred lacks its errors, one in twenty is an incident."""
    return _kept(folder / f"events-{rows}-{seed}.csv", lambda path: _write_events(path, rows, seed))


def _write_events(path: Path, rows: int, seed: int) -> None:
    rng = random.Random(seed)
    with path.open("w") as file:
        file.write("event_id,service,errors,requests,latency_ms\n")
        for row in range(rows):
            incident = row % 20 == 3
            requests = 50 + int(rng.random() * 450)
            errors = "" if row % 100 == 5 else int(rng.random() * requests * (0.4 if incident else 0.02))
            latency = int(300 + rng.random() * 600 if incident else 30 + rng.random() * 50)
            file.write(f"ev{row - (row % 50 == 1)},{rng.choice(SERVICES)},{errors},{requests},{latency}\n")


def tpch(data: Path, scale: float) -> dict[str, Path]:
    def generate(target: Path) -> None:
        program = Path(sys.executable).with_name("tpchgen-cli")
        command = [program, "parquet", "-s", f"{scale:g}", "--output-dir", target]
        subprocess.run(command, check=True, capture_output=True)

    return {path.stem: path for path in sorted(_kept(data / f"tpch-{scale:g}", generate).glob("*.parquet"))}


def requests_log(data: Path, rows: int, *, first_day: int = 0, days: int = 1, suffix: str = "csv") -> Path:
    """A log of about 46 bytes a row as CSV, named for its first day."""
    day = FIRST_DAY + timedelta(first_day)
    query = f"""
        select n as event_id, date '{day}' + (i * {days} // {rows})::integer as day,
               printf('service-%02d', hash(n, 1) % 40) as service,
               (1 + hash(n, 2) % 500)::integer as requests,
               (hash(n, 3) % 100000 / 100)::decimal(9, 2) as amount,
               case hash(n, 4) % 20 when 0 then 'failed' when 1 then 'slow' else 'ok' end as status
        from (select i, 1000000 + {first_day * rows} + i as n from range({rows}) t(i))"""
    path = data / f"log-{rows}-{days}-{suffix}" / f"{day}.{suffix}"
    return _kept(path, lambda target: duckdb.execute(f"copy ({query}) to '{target}' (format {suffix})"))


def _kept(path: Path, generate: Callable[[Path], object]) -> Path:
    """Generates under another name, so that an interrupted run leaves nothing that looks whole."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        generate(unfinished := path.with_name(f".{path.name}"))
        unfinished.rename(path)
    return path
