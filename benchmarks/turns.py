"""Tools take turns, a round each, so that a shared machine's changes of pace fall on all alike."""

import contextlib
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.contend import CASES
from benchmarks.data import write_events

PEER_SETTINGS = {
    "HAMILTON_TELEMETRY_ENABLED": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "ERROR",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "DO_NOT_TRACK": "1",
}


class Contender:
    """One tool's warm process. Each round has data that it has never seen, so nothing need be cleared."""

    def __init__(self, python: str, name: str, data: Path, rows: int, rounds: int) -> None:
        self.name, self.rows = name, rows
        self.waiting = [write_events(data, rows, seed) for seed in range(rounds)]
        self._rounds: list[dict[str, Any]] = []
        self._peak = 0
        self._said = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command, pipe = [python, "-m", "benchmarks.contend", name, str(data)], subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._said, text=True, env=os.environ | PEER_SETTINGS
        )
        self._answer()

    def take_turn(self) -> None:
        print(self.waiting.pop(0), file=self._process.stdin, flush=True)
        self._rounds.append(self._answer())
        if not self.waiting:
            self._process.communicate()
            self._said.close()

    def figures(self) -> dict[str, Any]:
        """`peak` is the most resident memory that the tool's processes held together. `stored` is of the
        first round, since Dagster overwrites its files in the others."""
        medians = {key: statistics.median(found[key] for found in self._rounds) for key in CASES}
        reports = [report for found in self._rounds for report in found["reports"]]
        return {**medians, "stored": self._rounds[0]["stored"], "peak": self._peak, "reports": reports}

    def _answer(self) -> Any:
        assert self._process.stdout
        root = psutil.Process(self._process.pid)
        family, listed_at = [root], time.monotonic() - 0.9
        while not select.select([self._process.stdout], [], [], 0.02)[0]:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() > listed_at + 1:  # Listing processes is slow enough to disturb them.
                    family, listed_at = [root, *root.children(recursive=True)], time.monotonic()
                self._peak = max(self._peak, sum(p.memory_info().rss for p in family if p.is_running()))
        if not (line := self._process.stdout.readline()):
            self._said.seek(0)
            sys.exit(f"{self.name} failed:\n{self._said.read()[-4000:]}")
        return json.loads(line)


def take_turns(contenders: Sequence[Contender]) -> list[dict[str, Any]]:
    print(", ".join(f"{c.name} on {c.rows:,} rows" for c in contenders) + "…", file=sys.stderr, flush=True)
    while playing := [contender for contender in contenders if contender.waiting]:
        for contender in playing:
            contender.take_turn()
    return [contender.figures() for contender in contenders]
