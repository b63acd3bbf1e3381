"""`make chaos`. `make chaos ARGS="--database sqlite --seed 2"` varies it."""

import argparse
import tempfile
from pathlib import Path

from tests.chaos.storm import storm
from tests.support.databases import KINDS

parser = argparse.ArgumentParser(prog="make chaos")
parser.add_argument("--database", choices=KINDS, default="postgresql")
parser.add_argument("--jobs", type=int, default=2000, dest="total")
parser.add_argument("--rounds", type=int, default=4, help="times that each kind of fault strikes")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--lease-seconds", type=float, default=4)
parser.add_argument("--concurrency", type=int, default=2)

with tempfile.TemporaryDirectory(prefix="verbfleet-chaos-") as folder:
    figures = storm(Path(folder), **vars(parser.parse_args()), sizes=[50] * 30 + [20_000], say=print)
for name, value in figures.items():
    print(f"{name}: {value}")
print("No job was lost, each run has one receipt, and every digest is right.")
