"""Loaded as a pack by the workers of `sinks.py`, to kill a slot at an exact point of a write.

A file named after a point, in the folder `SINK_FAULTS`, arms that fault for the next write.
"""

import contextlib
import os
import random
import signal
import threading
import time
from pathlib import Path

from verbfleet import Pack
from verbfleet.connectors import sinks
from verbfleet.connectors.databases.tables import Tables

pack = Pack("faults", version="1")


def _armed(point):
    with contextlib.suppress(FileNotFoundError):
        Path(os.environ["SINK_FAULTS"], point).rename(Path(os.environ["SINK_FAULTS"], "struck"))
        return True
    return False


def _die(seconds=0):
    time.sleep(seconds)
    os.kill(os.getpid(), signal.SIGKILL)


def _with_faults(commit):
    def faulty(sink):
        if _armed("before"):
            _die()
        if _armed("frozen"):
            os.kill(os.getpid(), signal.SIGSTOP)
        during = _armed("during")
        if during:
            threading.Thread(target=_die, args=(random.SystemRandom().uniform(0, 0.002),)).start()
        commit(sink)
        if during or _armed("after"):
            _die()

    return faulty


def _dying_midway(load):
    def faulty(tables, prepared):
        if _armed("loading"):
            threading.Thread(target=_die, args=(0.01,)).start()
            load(tables, prepared)
            _die()
        load(tables, prepared)

    return faulty


Tables.load = _dying_midway(Tables.load)
for kind in (sinks._DatabaseSink, sinks._FileSink):
    kind.commit = _with_faults(kind.commit)
