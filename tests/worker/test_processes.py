"""Starting services, when the command that starts them ends at the worst moment."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.servers import alive, eventually

STARTER = """
import os, signal, sys
from contextlib import closing
from pathlib import Path
from verbfleet.worker.processes import Processes, Service

class Unlucky(Processes):
    def _tell_watchdog(self):
        print(self._stages[0][0].process.pid, flush=True)
        sys.stdin.readline()
        signal.raise_signal(int(sys.argv[2]))

signal.signal(signal.SIGINT, signal.default_int_handler)
with closing(Unlucky(Path(sys.argv[1]), 1)) as processes:
    processes.start([Service("idle", ["sleep", "60"], lambda: True, os.environ)])
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_service_that_the_watchdog_never_heard_of_does_not_stay(tmp_path, number):
    command, pipe = [sys.executable, "-c", STARTER, tmp_path, str(number.value)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as starter:
        service = psutil.Process(int(starter.stdout.readline()))
        starter.communicate(b"\n", timeout=30)
    assert starter.returncode == -number
    eventually(lambda: not alive(service), "the service to end", 20)
