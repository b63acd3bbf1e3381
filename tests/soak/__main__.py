"""`make soak`."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.soak.backlog import soak
from tests.support.databases import KINDS, new_database

MAX_GROWTH = 0.03

parser = argparse.ArgumentParser(prog="make soak")
parser.add_argument("--database", choices=KINDS, default="postgresql")
parser.add_argument("--jobs", type=int, default=10_000)
parser.add_argument("--workers", type=int, default=2)
options = parser.parse_args()

with tempfile.TemporaryDirectory(prefix="verbfleet-soak-") as folder:
    url = new_database(options.database, folder)
    figures = soak(
        Path(folder),
        database_url=url,
        total=options.jobs,
        workers=options.workers,
        lease_seconds=15,
        sizes=[50] * 5,
        say=print,
    )
for name, value in figures.items():
    print(f"{name}: {value}")
# The first two tenths warm the processes up.
warm, last = figures["MB after each tenth"][1], figures["MB after each tenth"][-1]
if last > warm * (1 + MAX_GROWTH):
    sys.exit(f"The workers' memory grew from {warm} MB to {last} MB.")
print("No job was started twice, every key that a job made has an expiry, and memory is flat.")
