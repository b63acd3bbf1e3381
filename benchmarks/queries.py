"""Queries derived from TPC-H: beside the bare engines and the peers, and in little memory."""

import subprocess
import sys
from pathlib import Path

import duckdb

from benchmarks.answers import expected, require_same
from benchmarks.bench import Bench
from benchmarks.data import tpch
from benchmarks.report import duration, mebibytes
from benchmarks.turns import PEERS, Contender, contenders

QUERIES = Path(__file__).parents[2] / "shared/data/tpch/queries"
ENGINES = ("DuckDB", "Polars")
CASES = ("Cold", "Again", "One query changed")
WARM_UP = {"warm": "select count(*) as n from nation"}
NOT_THE_NEWEST = (
    "SQLMesh 0.236.4 cannot be installed on DuckDB 2, and dbt-core 1.12 not from a package index alone, "
    "so each is the release before."
)
SORT = "select * from lineitem order by l_shipdate, l_partkey"
SUMS = "count(*), sum(hash(l_orderkey, l_linenumber, l_partkey))"


def beside_peers(bench: Bench) -> None:
    if not (queries := _queries(bench)):
        return
    tables = _tables(bench, 1)
    changed = queries | {"q03": queries["q03"].replace("BUILDING", "MACHINERY")}
    cases = dict(zip(CASES, (queries, queries, changed), strict=True))
    right = {case: expected(bench.data, tables, texts) for case, texts in cases.items()}
    assert right["Cold"]["q03"] != right["One query changed"]["q03"]
    tools: dict[str, Contender] = {}
    # Prefect goes alone, because its server is busy even between its turns.
    for names in (("verbfleet", *ENGINES, "dbt", "SQLMesh", "Dagster"), ("Prefect",)):
        with contenders(bench, *names) as playing:
            for tool in playing:
                tool.start("Queries", {"nation": tables["nation"]})
                tool.call("write", WARM_UP)
                tool.call("run")
            for _ in bench.rounds(3):
                for tool in playing:
                    tool.start("Queries", tables)
                    for case in CASES[:1] if tool.name in ENGINES else CASES:
                        tool.call("write", cases[case])
                        ran = tool.time(case)
                        require_same(tool.name, tool.call("answers"), right[case])
                        if ran != (due := dict(zip(CASES, (len(queries), 0, 1), strict=True))[case]):
                            sys.exit(f"{case}: {tool.name} ran {ran} queries, and not {due}")
        tools |= {tool.name: tool for tool in playing}
    rows = (
        [name, *(duration(tool.median(case)) if case in tool.times else "" for case in CASES)]
        for name, tool in tools.items()
    )
    report, ours, plain = bench.report, tools["verbfleet"], tools["DuckDB"].median("Cold")
    report.table(["22 queries, scale 1", *CASES], rows)
    report.note(versions(bench))
    report.at_most("22 queries, cold: time over DuckDB's", ours.median("Cold") / plain, 1.5)
    best = min(tools[name].median("Cold") for name in PEERS)
    report.at_least("22 queries, cold: times faster than the best peer", best / ours.median("Cold"), 1)
    report.at_least("22 queries again: times faster than DuckDB", plain / ours.median("Again"), 20)
    report.at_least("One query changed: times faster than DuckDB", plain / ours.median(CASES[2]), 8)


def versions(bench: Bench) -> str:
    names = ("duckdb", "dbt-core", "dbt-duckdb", "sqlmesh", "dagster", "prefect")
    program = f"from importlib.metadata import version; print(*map(version, {names}))"
    said = subprocess.check_output([bench.peers_python, "-c", program], text=True)
    found = dict(zip(names, said.split(), strict=True))
    if found["duckdb"] != duckdb.__version__:
        sys.exit(f"The peers have DuckDB {found['duckdb']}, and verbfleet {duckdb.__version__}: make lock.")
    listed = ", ".join(f"{name} {version}" for name, version in found.items())
    return f"Versions: {listed}. {NOT_THE_NEWEST}"


def at_scale(bench: Bench) -> None:
    if not (queries := _queries(bench)):
        return
    found = {scale: _within(bench, "2GiB", scale, queries, 3 if scale == 1 else 1) for scale in (1, 10)}
    rows = (["22 queries", str(scale), *_figures(ours)] for scale, ours in found.items())
    bench.report.table(["In a sandbox of 2 GiB", "Scale", "Time", "Peak memory"], rows)
    bench.report.at_most(
        "Scale 10: time over scale 1's", found[10].median("Cold") / found[1].median("Cold"), 12
    )


def in_little_memory(bench: Bench, scale: int = 1) -> None:
    if not (queries := _queries(bench)):
        return
    rows = [
        ["22 queries", str(scale), *_figures(_within(bench, "768MiB", scale, queries, 1))],
        ["Sorting lineitem", str(scale), *_figures(_sorting(bench, "768MiB", scale))],
    ]
    bench.report.table(["In a sandbox of 768 MiB", "Scale", "Time", "Peak memory"], rows)


def _within(bench: Bench, memory: str, scale: int, queries: dict[str, str], rounds: int) -> Contender:
    tables = _tables(bench, scale)
    # Query 11 asks for a share of all stock, which TPC-H divides by the scale so that some rows reach it.
    queries = queries | {"q11": queries["q11"].replace("0.0001000000", f"{0.0001 / scale:.10f}")}
    right = expected(bench.data, tables, queries)
    with contenders(bench, "verbfleet") as [ours]:
        for _ in bench.rounds(rounds):
            ours.start("Queries", tables, {"sandbox_memory_bytes": memory})
            ours.call("write", queries)
            ours.time("Cold")
            require_same(ours.name, ours.call("answers"), right)
    return ours


def _sorting(bench: Bench, memory: str, scale: int) -> Contender:
    tables = {"lineitem": _tables(bench, scale)["lineitem"]}
    with contenders(bench, "verbfleet") as [ours]:
        ours.start("Queries", tables, {"sandbox_memory_bytes": memory})
        ours.call("write", {"sorted": SORT})
        ours.time("Cold")
        [saved] = ours.call("save")
    keys = "(l_shipdate, l_partkey)"
    check = f"""select {SUMS}, count(*) filter (falls)
                from (select *, {keys} < lag({keys}) over () as falls from '{saved}')"""
    right = expected(bench.data, tables, {"sorted": f"select {SUMS}, 0 from lineitem"})
    require_same(ours.name, {"sorted": duckdb.execute(check).fetchall()}, right)
    return ours


def _figures(ours: Contender) -> list[str]:
    return [duration(ours.median("Cold")), mebibytes(ours.peak)]


def _tables(bench: Bench, scale: int) -> dict[str, Path]:
    return tpch(bench.data, scale / 50 if bench.small else scale)


def _queries(bench: Bench) -> dict[str, str]:
    queries = {path.stem: path.read_text() for path in sorted(QUERIES.glob("*.sql"))}
    if not queries:
        bench.report.note(
            "The TPC-H queries are not in ../shared/data/tpch/queries, so this part is left out."
        )
    return queries
