"""A DBOS workflow of empty steps. For each count on standard input, prints the seconds that so many took."""

import sys
import time

from dbos import DBOS

DBOS(config={"name": "benchmark", "system_database_url": sys.argv[1], "log_level": "ERROR"})


@DBOS.step()
def add_one(number: int) -> int:
    return number + 1


@DBOS.workflow()
def count(steps: int) -> int:
    total = 0
    for _ in range(steps):
        total = add_one(total)
    return total


DBOS.launch()
for line in sys.stdin:
    started = time.perf_counter()
    assert count(int(line)) == int(line)
    print(time.perf_counter() - started, flush=True)
DBOS.destroy()
