"""Starts services as child processes, keeps them running, and leaves none behind."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from verbfleet.errors import Unavailable
from verbfleet.worker.watchdog import stop_groups

# -P keeps modules in the current folder from standing in for installed ones.
PYTHON = (sys.executable, "-P", "-m")
# Runs its arguments once a line arrives on standard input, and just ends if none does.
_AFTER_START_SIGNAL = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")
START_SECONDS = 180
STEADY_SECONDS = 5
"""A service that ends sooner than this after a restart is not started again."""


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str]
    ready: Callable[[], bool]
    env: Mapping[str, str] = field(repr=False)


@dataclass
class _Running:
    service: Service
    process: subprocess.Popen[bytes]
    log: Path
    log_start: int
    restarted_at: float | None = None

    def exit_report(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self.log_start, self.log.stat().st_size - 4000))
            tail = "\n".join(log.read().decode(errors="replace").strip().splitlines()[-8:])
        return f"{self.service.name} ended with status {self.process.returncode}. From {self.log}:\n{tail}"


class Processes:
    """Services start in stages, and stop in the opposite order."""

    def __init__(self, logs: Path, grace_seconds: float) -> None:
        self._logs = logs
        self._stages: list[list[_Running]] = []
        self._watchdog = subprocess.Popen(
            [*PYTHON, "verbfleet.worker.watchdog", str(grace_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )

    def start(self, services: Sequence[Service]) -> None:
        """Start one stage, and wait until all of it is ready."""
        stage: list[_Running] = []
        self._stages.append(stage)
        for place, service in enumerate(services):
            self._launch(service, stage, place)
        deadline = time.monotonic() + START_SECONDS
        for running in stage:
            while not running.service.ready():
                if ended := next((each for each in stage if each.process.poll() is not None), None):
                    raise Unavailable(ended.exit_report())
                if time.monotonic() > deadline:
                    name = running.service.name
                    raise Unavailable(f"{name} was not ready after {START_SECONDS} s; see {running.log}")
                time.sleep(0.05)

    def restart_ended(self) -> Iterator[str]:
        """Start again whatever has ended, and name it."""
        for stage in self._stages:
            for place, running in enumerate(stage):
                if running.process.poll() is None:
                    continue
                stop_groups([running.process.pid], 0)
                if running.restarted_at and time.monotonic() < running.restarted_at + STEADY_SECONDS:
                    raise Unavailable(running.exit_report())
                self._launch(running.service, stage, place)
                stage[place].restarted_at = time.monotonic()
                yield running.service.name

    def close(self) -> None:
        """Have the watchdog stop everything, as it would if this process were killed."""
        self._watchdog.communicate()
        for running in (running for stage in self._stages for running in stage):
            if self._watchdog.returncode:
                stop_groups([running.process.pid], 0)
            running.process.wait()

    def _launch(self, service: Service, stage: list[_Running], place: int) -> None:
        """A service begins only once the watchdog knows it, since this process may end at any moment."""
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb"), os.fdopen(writer, "wb") as start_signal:
            stage[place : place + 1] = [self._spawn(service, reader)]
            self._tell_watchdog()
            start_signal.write(b"\n")

    def _spawn(self, service: Service, start_signal: int) -> _Running:
        self._logs.mkdir(parents=True, exist_ok=True)
        log = self._logs / f"{service.name}.log"
        with log.open("ab") as output:
            start = output.tell()
            process = subprocess.Popen(
                [*_AFTER_START_SIGNAL, *service.command],
                env=service.env,
                stdin=start_signal,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return _Running(service, process, log, start)

    def _tell_watchdog(self) -> None:
        assert self._watchdog.stdin is not None
        stages = [[running.process.pid for running in stage] for stage in reversed(self._stages)]
        with suppress(BrokenPipeError):
            self._watchdog.stdin.write(f"{json.dumps(stages)}\n".encode())
