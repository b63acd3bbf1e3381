"""Tools in warm processes of their own. They take turns, so that a machine's changes of pace fall on all."""

import os
import pickle
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.bench import Bench

PEERS = ("dbt", "SQLMesh", "Dagster", "Prefect")
QUIET = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "ERROR",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}


class Contender:
    def __init__(self, bench: Bench, name: str) -> None:
        self.name = name
        self.times: dict[str, list[float]] = defaultdict(list)
        self.peak = 0
        """The most resident memory that the tool's processes held together in a timed call."""
        self._home = Path(tempfile.mkdtemp(dir=bench.scratch))
        self._starts = 0
        python = bench.peers_python if name in PEERS else sys.executable
        homes = dict.fromkeys(("PREFECT_HOME", "SQLMESH_HOME"), str(self._home))
        with (self._home / "log").open("w") as log:
            self._process = psutil.Popen(
                [python, "-m", "benchmarks.contend", name.lower()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | QUIET | homes,
            )

    def close(self) -> None:
        self._process.communicate()

    def start(self, work: str, *arguments: Any) -> None:
        """Begins a kind of work in an empty folder, so that nothing is cached."""
        self._starts += 1
        (folder := self._home / str(self._starts)).mkdir()
        self.call("start", work, folder, *arguments)
        shutil.rmtree(self._home / str(self._starts - 1), ignore_errors=True)

    def call(self, method: str, *arguments: Any) -> Any:
        self._send(method, arguments)
        return self._answer()[1]

    def time(self, case: str, *arguments: Any) -> Any:
        """Runs the work, and notes its time under `case`."""
        family, listed_at = self._family(), time.monotonic()
        self._send("run", arguments)
        while not select.select([self._process.stdout], [], [], 0.05)[0]:
            with suppress(psutil.Error):
                if time.monotonic() > listed_at + 1:  # Listing processes is slow enough to disturb them.
                    family, listed_at = self._family(), time.monotonic()
                self.peak = max(self.peak, sum(p.memory_info().rss for p in family if p.is_running()))
        seconds, value = self._answer()
        self.times[case].append(seconds)
        return value

    def median(self, case: str) -> float:
        return statistics.median(self.times[case])

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _send(self, method: str, arguments: tuple[Any, ...]) -> None:
        with suppress(BrokenPipeError):  # The missing answer shows why.
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()

    def _answer(self) -> tuple[float, Any]:
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            sys.exit(f"{self.name} failed:\n{(self._home / 'log').read_text()[-4000:]}")


@contextmanager
def contenders(bench: Bench, *names: str) -> Iterator[list[Contender]]:
    with ExitStack() as stack:
        started = [Contender(bench, name) for name in names]
        for contender in started:
            stack.callback(contender.close)
        yield started
