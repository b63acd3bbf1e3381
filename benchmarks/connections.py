"""Ten million rows from PostgreSQL, through a SQL step, and back."""

import subprocess
import time
from contextlib import suppress

import psutil
import psycopg

from benchmarks.bench import Bench
from tests.support.fleet import VERBFLEET, environment
from tests.support.servers import Postgres

ROWS = 10_000_000
SANDBOX_MEMORY = "768MiB"
ORDERS = """create unlogged table orders as select n::bigint as id, date '2024-01-01' + n % 700 as ordered_on,
    'customer ' || n % 99991 as customer, 1 + n % 7 as quantity, (n % 9973 * 0.01)::numeric(10,2) as price
    from generate_series(1, {rows}) as n"""
STEP = "select *, quantity * price as revenue from orders"
TOTALS = """select count(*), sum(id), sum(revenue), sum(hashtext(customer) # (ordered_on - date '2024-01-01'))
    from ({rows}) as t"""


def round_trip(bench: Bench) -> None:
    """The memory is that of the command and its sandbox together. PostgreSQL's own is not counted."""
    report, folder, rows = bench.report, bench.scratch, bench.size(ROWS)
    env = environment(home=folder / "round-trip", sandbox_memory_bytes=SANDBOX_MEMORY)
    (query := folder / "revenue.sql").write_text(STEP)
    with Postgres() as server, psycopg.connect(url := server.new_database(), autocommit=True) as database:
        database.execute(ORDERS.format(rows=rows))
        add = [*VERBFLEET, "connection", "add", "shop", url, "--writable"]
        subprocess.run(add, env=env, check=True, stdout=subprocess.DEVNULL)
        options = ["-i", "orders=shop:orders", "--write", "rows=shop:revenue", "--mode", "replace"]
        started = time.perf_counter()
        peak = _peak_bytes([*VERBFLEET, "run", str(query), *options], env)
        seconds = time.perf_counter() - started
        written, expected = (
            database.execute(TOTALS.format(rows=r)).fetchone() for r in ("table revenue", STEP)
        )
    if written != expected:
        raise SystemExit(f"the rows that came back sum to {written}, and PostgreSQL's own to {expected}")
    report.table(
        ["PostgreSQL, a SQL step, and back", "Time", "Peak memory"],
        [[f"{rows:,} rows", f"{seconds:.1f} s", f"{peak >> 20} MiB"]],
    )
    report.at_most("Memory for ten million rows from PostgreSQL and back, GiB", peak / 2**30, 1)


def _peak_bytes(command: list[str], env: dict[str, str]) -> int:
    process, peak = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit("the run failed")
    return peak
