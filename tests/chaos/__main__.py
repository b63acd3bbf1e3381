"""`make chaos`. `make chaos ARGS="--database sqlite --seed 2"` varies it."""

import argparse
import tempfile
from pathlib import Path

from tests.chaos.sinks import sink_storm
from tests.chaos.storm import storm
from tests.chaos.workflows import workflow_storm
from tests.support.databases import KINDS

parser = argparse.ArgumentParser(prog="make chaos")
parser.add_argument("--database", choices=KINDS, default="postgresql")
parser.add_argument("--jobs", type=int, default=2000, dest="total")
parser.add_argument("--rounds", type=int, default=4, help="times that each kind of fault strikes")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--lease-seconds", type=float, default=4)
parser.add_argument("--concurrency", type=int, default=2)
parser.add_argument("--workflows", type=int, default=96, help="these always run on PostgreSQL")
parser.add_argument("--only", choices=("runs", "workflows", "sinks"))
options = vars(parser.parse_args())
only, workflows = options.pop("only"), options.pop("workflows")


def report(figures, verdict):
    for name, value in figures.items():
        print(f"{name}: {value}")
    print(verdict)


with tempfile.TemporaryDirectory(prefix="verbfleet-chaos-") as folder:
    if only in (None, "runs"):
        figures = storm(Path(folder), **options, sizes=[50] * 30 + [20_000], say=print)
        report(figures, "No job was lost, each run has one receipt, and every digest is right.")
    if only in (None, "workflows"):
        shared = {name: options[name] for name in ("rounds", "seed", "lease_seconds", "concurrency")}
        figures = workflow_storm(Path(folder, "workflows"), total=workflows, **shared, say=print)
        report(figures, "No journaled step ran again, and each workflow ended once with the right product.")
    if only in (None, "sinks"):
        figures = sink_storm(Path(folder, "sinks"), lease_seconds=options["lease_seconds"], say=print)
        report(figures, "Each row was written once, and no reader saw half a table.")
