"""Stops a local fleet's processes once the command that started them is gone, however it went.

Each line on standard input lists the process groups to stop, as JSON, in stages. The last line counts.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil


def stop_groups(leaders: Sequence[int], grace_seconds: float) -> None:
    """Ask each group's leader to stop, then kill whatever is left of the group."""
    for leader in leaders:
        with suppress(ProcessLookupError):
            os.kill(leader, signal.SIGTERM)
    deadline = time.monotonic() + grace_seconds
    while any(map(_running, leaders)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for leader in leaders:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _watch(grace_seconds: float) -> None:
    lines = sys.stdin.readlines()
    for stage in json.loads(lines[-1]) if lines else ():
        stop_groups(stage, grace_seconds)


if __name__ == "__main__":
    _watch(float(sys.argv[1]))
