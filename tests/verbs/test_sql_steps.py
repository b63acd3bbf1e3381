"""Recipes with SQL steps, through the real sandbox."""

import csv
import json
import random
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from tests.support.bundles import exported, made_elsewhere, members_of, packed
from tests.support.datasets import parquet, sql
from tests.support.fleet import VERBFLEET, environment
from tests.support.recipes import ScopedClient, assert_fits_template, recipe, step
from tests.support.reference import shared
from verbfleet.errors import Refusal, TooLarge
from verbfleet.interfaces.client.receipts import verify_bundle
from verbfleet.interfaces.client.replay import replay_bundle
from verbfleet.schemas.canonical import canonical, pin_of

ORDERS = "id,day,region,amount\n1,2026-01-05,north,10.10\n2,2026-01-09,south,20.20\n3,2026-02-01,north,0.05\n"
GIVEN = {"orders": ORDERS}


def totals(least=0, **more):
    return recipe(
        sql("big", "select * from orders where amount >= $least", least=least),
        sql("totals", "select region, sum(amount) as total from big group by all"),
        **more,
    )


def head(job, name):
    assert job.succeeded, job.error
    return job.details["heads"][name]


def test_a_table_is_a_step_or_an_input_that_steps_share(client):
    count = sql("count", "select count(*) as orders, (select max(total) from Totals) as best from ORDERS")
    job = client.run(recipe(*totals()["steps"], count), GIVEN)
    assert head(job, "count.rows") == [{"orders": 3, "best": 20.2}]
    assert (job.receipt.proof, job.checks["equivalent"], job.warnings) == ("full", "pass", [])
    assert job.outputs["count"]["rows"]["columns"][1] == {"name": "best", "type": "DECIMAL(38,2)"}
    assert_fits_template(job.result, "run-receipt")


def test_a_table_that_no_query_reads_earns_a_warning_unless_it_may_be_a_misspelling(client):
    document = recipe(sql("q", "select count(*) as n from Übersicht"))
    job = client.run(document, {"Übersicht": ORDERS, "spare": ORDERS})
    assert (head(job, "q.rows"), [warning.code for warning in job.warnings]) == ([{"n": 3}], ["unused_input"])
    assert client.run(totals(), {"ordres": ORDERS}).error.diagnostics[0]["suggestion"] == "orders"


def test_outputs_lists_what_is_kept(client):
    job = client.run(totals(outputs=["big.rows"]), GIVEN)
    assert (list(job.outputs), job.outputs["big"]["rows"]["rows"]) == (["big"], 3)
    refused = client.run(totals(outputs=["totals"]), GIVEN)
    assert refused.error.diagnostics[0]["suggestion"] == "totals.rows"


def test_work_stops_where_a_changed_query_gives_the_same_rows(client):
    first = client.run(totals(), GIVEN)
    same, other = (client.run(totals(least), GIVEN) for least in (0.01, 1))
    assert (same.receipt.executed_steps, same.receipt.output_sha256) == (["big"], first.receipt.output_sha256)
    assert other.receipt.executed_steps == ["big", "totals"]
    assert client.run(totals(), {"orders": ORDERS.replace("\n", "\r\n")}).receipt.executed_steps == []
    assert client.run(totals(), GIVEN, use_cache=False).receipt.output_sha256 == first.receipt.output_sha256


def test_a_cached_dataset_whose_parts_are_gone_or_damaged_is_computed_again(client):
    first = client.run(totals(), GIVEN)
    folder = client._settings.home / "blobs/blobs" / first.scope
    for spoil in (Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9] + b"x" * 9)):
        for path in folder.glob("*/*"):
            spoil(path)
        again = client.run(totals(), GIVEN)
        assert again.receipt.output_sha256 == first.receipt.output_sha256
        assert client.to_polars(again)["total"].to_list() == [Decimal("10.15"), Decimal("20.20")]


@pytest.mark.parametrize(
    ("last", "said"),
    [
        (sql("last", "select 'é',\n  totl from none"), {"line": 2, "column": 3, "suggestion": "total"}),
        (sql("last", "select sum(region) from none"), {"line": 1, "column": 8}),
        (step("last", "shape.sort", {"rows": "none.rows"}, fields=["totl"]), {}),
        (step("last", "validate.range", {"rows": "none.rows"}, field="totl", min_value=0), {}),
    ],
)
def test_a_wrong_column_or_type_is_found_before_any_query_runs_though_no_row_is_left(client, last, said):
    job = client.run(recipe(*totals()["steps"], sql("none", "from totals where false"), last), GIVEN)
    assert job.error.diagnostics[0].items() >= {"step_id": "last", **said}.items()
    assert "'total'" in job.error.message or "VARCHAR" in job.error.message
    assert [report.status for report in job.steps] == ["not_run"] * 3 + ["failed"]


def test_faults_in_queries_are_reported_together_by_the_compiler(client):
    steps = [
        sql("clock", "select now()"),
        sql("typo", "select $day", dya=1),
        sql("port", "from gate.pased"),
        step("gate", "filter.threshold_gate", field="n"),
        sql("which", "from gate"),
    ]
    found = client.perform("compile-recipe", recipe=recipe(*steps)).error.diagnostics
    assert [(d["step_id"], d["code"], d.get("suggestion")) for d in found] == [
        ("clock", "query_invalid", None),
        ("typo", "parameter_constraint_failed", "day"),
        ("port", "port_not_found", "passed"),
        ("which", "port_not_found", None),
    ]


def test_a_parameter_stays_a_value(client):
    hostile = "north' or 1=1; --"
    job = client.run(
        recipe(sql("q", "select count(*) as n, $r as r from orders where region = $r", r=hostile)), GIVEN
    )
    assert head(job, "q.rows") == [{"n": 0, "r": hostile}]


def test_datasets_and_records_feed_each_other(client):
    steps = [
        sql("typed", "select id, day, amount, [id] as ids from orders"),
        step("gate", "filter.threshold_gate", {"rows": "typed.rows"}, field="amount", threshold=10),
        sql("back", "select day::date + 1 as next, amount, ids from gate.passed"),
    ]
    job = client.run(recipe(*steps, outputs=["back.rows", "gate.rejected"]), GIVEN)
    assert job.outputs["gate"]["rejected"] == [{"id": 3, "day": "2026-02-01", "amount": 0.05, "ids": [3]}]
    assert head(job, "back.rows")[0] == {"next": "2026-01-06", "amount": 10.1, "ids": [1]}
    assert job.receipt.proof == "full"


RULES = [
    ("validate.null_rate", {"fields": ["Code", "n"]}),
    ("validate.range", {"field": "n", "min_value": 1, "max_value": 5}),
    ("validate.unique", {"fields": ["code"]}),
    ("validate.allowed_values", {"field": "code", "values": ["A1", "b2"], "ignore_case": True}),
    ("validate.pattern", {"field": "code", "pattern": r"(?!C)[A-Z]\d"}),
]


@pytest.mark.parametrize(("node_id", "params"), RULES)
def test_a_rule_judges_a_dataset_as_it_does_records(client, node_id, params):
    text = "code,n\nA1,1\nB2,9\n,3\nA1,\nC3,0\n"
    on_records = [step("read", "ingest.csv_rows"), step("rule", node_id, {"rows": "read.rows"}, **params)]
    on_dataset = [step("read", "ingest.dataset"), on_records[1]]
    blocked = [
        client.run(recipe(*steps), {key: text})
        for steps, key in ((on_records, "raw_csv"), (on_dataset, "read"))
    ]
    assert blocked[0].error.message == blocked[1].error.message and blocked[1].error.code == "gate_failed"
    on_records[1]["params"]["on_violation"] = "drop"
    records, dataset = (
        client.run(recipe(*on_records), {"raw_csv": text}),
        client.run(recipe(*on_dataset), {"read": text}),
    )
    assert records.outputs["rule"] == {
        "rows": head(dataset, "rule.rows"),
        "offending": head(dataset, "rule.offending"),
        "rule_report": dataset.outputs["rule"]["rule_report"],
    }


def test_rules_check_a_dataset_that_could_not_be_loaded_and_the_proof_takes_its_head(tmp_path):
    steps = [
        sql("many", "select i, i % 600000 as k from range(600002) r(i)"),
        step(
            "contract",
            "validate.schema_contract",
            {"rows": "many.rows"},
            required_fields=["k"],
            min_rows=20_000,
        ),
        step(
            "range",
            "validate.range",
            {"rows": "contract.rows"},
            field="i",
            max_value=600_000,
            on_violation="drop",
        ),
        step("once", "validate.unique", {"rows": "range.rows"}, fields=["k"], on_violation="warn"),
        {**sql("rule", "from once.offending"), "node_id": "validate.query", "params": {"max_count": 1}},
    ]
    with ScopedClient(home=tmp_path, max_input_bytes=5_000_000) as client:
        job = client.run(recipe(*steps), {})
        assert head(job, "range.offending") == [{"i": 600_001, "k": 1, "row_number": 600_002}]
        assert head(job, "rule.offending") == [{"i": 600_000, "k": 0, "row_number": 600_001}]
        assert (job.receipt.proof, job.receipt.proof_rows, job.checks["equivalent"]) == (
            "skipped",
            10_000,
            "not_run",
        )
        full = client.perform("run-recipe", recipe=recipe(*steps[:2]), inputs={}, verify_equivalence="full")
        assert (full.receipt.proof, full.receipt.executed_steps, full.checks["equivalent"]) == (
            "incremental",
            [],
            "pass",
        )
        loaded = client.run(
            recipe(steps[0], step("sort", "shape.sort", {"rows": "many.rows"}, fields=["k"])), {}
        )
        assert "limit of 5,000,000 bytes" in loaded.error.message or "MAX_INPUT_BYTES" in loaded.error.message


def test_each_limit_is_named(tmp_path):
    large = tmp_path / "large.csv"
    large.write_text("n\n" + "1234567\n" * 2000)
    limits = {"max_input_bytes": 1000, "max_dataset_bytes": 20_000, "sandbox_disk_bytes": 2 << 20}
    with ScopedClient(home=tmp_path / "home", **limits) as client:
        count = recipe(sql("q", "select count(*) as n from t"))
        assert head(client.run(count, {"t": large}), "q.rows") == [{"n": 2000}]
        as_records = client.run(
            recipe(step("read", "ingest.csv_rows")), {"raw_csv": client.upload(large, dataset=True)}
        )
        assert "VERBFLEET_MAX_INPUT_BYTES" in as_records.error.message
        large.write_text("n\n" + "1234567\n" * 3000)
        with pytest.raises(TooLarge, match="VERBFLEET_MAX_DATASET_BYTES"):
            client.run(count, {"t": large})
        job = client.run(recipe(sql("q", "select md5(i::text) from range(300000) r(i)")), {})
        assert job.error.code == "disk_limit_exceeded" and "VERBFLEET_SANDBOX_DISK_BYTES" in job.error.message
        assert client.run(count, {"t": "n\n1\n"}).succeeded


def test_a_large_plain_file_gives_the_same_bytes_on_any_number_of_threads(tmp_path):
    lines = (f"{n},shop {n % 97},{n % 1000}.25,2026-03-{n % 28 + 1:02}\n" for n in range(200_000))
    (tmp_path / "large.csv").write_text("id,shop,amount,day\n" + "".join(lines))
    (tmp_path / "read.json").write_text(json.dumps(recipe(step("read", "ingest.dataset"))))
    written = set()
    for threads in ("1", "4"):
        command = ["run", "read.json", "-i", "file=large.csv", "--no-cache", "--out", threads]
        env = environment(home=tmp_path / "home") | {"POLARS_MAX_THREADS": threads}
        subprocess.run([*VERBFLEET, *command], env=env, cwd=tmp_path, check=True, capture_output=True)
        written.add((result := tmp_path / threads / "read.rows.parquet").read_bytes())
    assert len(written) == 1
    assert duckdb.sql(f"select count(*), sum(amount), max(day)::text from '{result}'").fetchall() == [
        (200_000, Decimal("99950000.00"), "2026-03-28")
    ]


@pytest.mark.parametrize("last_line", ["", "Total,\n"], ids=["plain", "irregular"])
def test_a_large_file_past_the_disk_quota_names_the_setting(tmp_path, last_line):
    draw = random.Random(1)
    lines = (f"k{draw.randbytes(20).hex()},{n}\n" for n in range(150_000))
    (large := tmp_path / "large.csv").write_text("key,n\n" + "".join(lines) + last_line)
    with ScopedClient(home=tmp_path / "home", sandbox_disk_bytes=2 << 20) as client:
        job = client.run(recipe(sql("q", "select count(*) as n from t")), {"t": large})
    assert job.error.code == "disk_limit_exceeded" and "VERBFLEET_SANDBOX_DISK_BYTES" in job.error.message


def test_a_killed_job_leaves_no_spill_behind(tmp_path):
    (tmp_path / "sort.sql").write_text("select md5(i::text) as s from range(300000000) r(i) order by 1")
    env = environment(home=tmp_path / "home", sandbox_memory_bytes=400 << 20)
    with subprocess.Popen(
        [*VERBFLEET, "run", tmp_path / "sort.sql"], env=env, stderr=subprocess.DEVNULL
    ) as job:
        try:
            while not list(tmp_path.glob("home/work/sandboxes/*/scratch/duckdb_temp*")):
                assert job.poll() is None
                time.sleep(0.05)
        finally:
            job.kill()
    deadline = time.monotonic() + 60
    while (left := list(tmp_path.glob("home/work/sandboxes/*"))) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert left == []


def test_a_comparison_reports_schema_changes_and_rows_by_key(client):
    def kept(query):
        return recipe(sql("q", query))

    sides = {
        "baseline": kept("select id, region, amount from orders where id < 3"),
        "variant": kept("select id, amount::double * (id - 0.5) as amount, day from orders where id > 1"),
    }
    by_key, by_row = (
        client.perform("compare-runs", **sides, inputs=GIVEN, keys=keys) for keys in (["id"], [])
    )
    found = by_key.details["changed_outputs"][0]["dataset"]
    assert (found["columns_added"], found["columns_removed"]) == ({"day": "DATE"}, {"region": "VARCHAR"})
    assert found["columns_retyped"] == {"amount": ["DECIMAL(38,2)", "DOUBLE"]}
    assert (found["removed"], found["rows_added"], found["cells_changed"]) == (
        [{"id": 1, "amount": 10.1}],
        1,
        {"amount": 1},
    )
    assert found["changed"] == [
        {"key": {"id": 2}, "baseline": {"amount": 20.2}, "variant": {"amount": 20.2 * 1.5}}
    ]
    counts = by_row.details["changed_outputs"][0]["dataset"]
    assert [counts[f"rows_{what}"] for what in ("added", "removed", "changed")] == [2, 2, 0]
    assert (
        "no dataset has" in client.perform("compare-runs", **sides, inputs=GIVEN, keys=["di"]).error.message
    )
    repeated = client.perform(
        "compare-runs",
        baseline=totals(outputs=["big.rows"]),
        variant=totals(1, outputs=["big.rows"]),
        inputs=GIVEN,
        keys=["region"],
    )
    assert "repeats in the baseline" in repeated.error.message


def test_a_batch_and_a_tuning_run_queries(client):
    batch = client.perform("run-batch", recipe=totals(), cases={"good": GIVEN, "bad": {"orders": "id\n1\n"}})
    assert [bool(case["error"]) for case in batch.result["cases"]] in ([False, True], [True, False])
    scored = recipe(sql("gap", "select abs(avg(amount) - $guess) as miss from orders", guess=0))
    request = {
        "baseline": scored,
        "inputs": GIVEN,
        "candidates": {"gap.guess": [0, 10, 20]},
        "weights": {"miss": -1},
    }
    tuning = client.perform("tune-recipe", **request)
    assert tuning.succeeded, tuning.error
    assert tuning.result["ranking"][0]["params"] == {"gap.guess": 10}


def test_the_emitted_module_gives_the_same_bytes_alone(client, tmp_path):
    document = recipe(*totals()["steps"], step("top", "shape.limit", {"rows": "big.rows"}, limit=1))
    module = client.perform("compile-recipe", recipe=document).result["emitted_python_ref"]
    (tmp_path / "module.py").write_bytes(source := client.download({"$blob": module}))
    (tmp_path / "orders.csv").write_text(ORDERS)
    alone = (
        "import runpy, sys; sys.modules['verbfleet'] = None; runpy.run_path('module.py', run_name='__main__')"
    )
    command = [sys.executable, "-I", "-c", alone, "-i", "orders=orders.csv", "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    job = client.run(document, GIVEN)
    assert pin_of(done.stdout) == f"sha256:{job.receipt.output_sha256}", done.stderr
    assert [pin_of((tmp_path / "out/totals.rows.parquet").read_bytes())] == job.receipt.output_parts
    assert b'"duckdb>=' in source.splitlines()[2]


def test_a_bundle_holds_the_parts_and_a_replay_compares_cells_where_the_bytes_differ(client, tmp_path):
    path, keys = exported(client, client.run(totals(), GIVEN), tmp_path)
    assert replay_bundle(path, [keys]).same
    members = members_of(path)
    [name] = (name for name in members if name.endswith(".parquet"))
    (tmp_path / "part.parquet").write_bytes(members[name])
    path.write_bytes(packed(members | {name: members[name] + b"!"}))
    with pytest.raises(Refusal, match="was changed"):
        verify_bundle(path, [keys])
    for cells, same in (("total", True), ("total + 0.01", False)):
        select = f"select region, ({cells})::decimal(38, 2) as total from '{tmp_path}/part.parquet'"
        other = parquet(tmp_path / "other.parquet", select, compression="zstd").read_bytes()
        outputs = json.loads(members["outputs.json"])
        outputs["totals"]["rows"]["parts"] = [{"pin": pin_of(other), "size": len(other)}]
        changed = {"outputs.json": canonical(outputs), f"outputs/{pin_of(other)[7:]}.parquet": other}
        path.write_bytes(packed({key: body for key, body in members.items() if key != name}))
        made_elsewhere(path, changed, output_parts=[pin_of(other)])
        replay = replay_bundle(path)
        assert (replay.same, replay.same_cells_only) == (same, ["totals.rows"] if same else [])


def test_the_22_queries_derived_from_tpc_h_give_the_right_answers_unchanged(client, tmp_path):
    folder = shared("data/tpch")
    generate = [
        Path(sys.executable).with_name("tpchgen-cli"),
        "parquet",
        "-s",
        "0.01",
        "--output-dir",
        tmp_path,
    ]
    subprocess.run(generate, check=True, capture_output=True)
    tables = {path.stem: path for path in tmp_path.glob("*.parquet")}
    queries = {path.stem: path.read_text() for path in sorted((folder / "queries").glob("*.sql"))}
    job = client.run(recipe(*(sql(name, text) for name, text in queries.items())), tables)
    assert (len(queries), job.error, job.warnings) == (22, None, [])
    plain = duckdb.connect()
    for name, path in tables.items():
        plain.execute(f"create view {name} as from '{path}'")

    def spelled(rows):
        return [
            [round(float(c), 6) if isinstance(c, float | Decimal | int) else str(c or "") for c in row]
            for row in rows
        ]

    for name, text in queries.items():
        ours = spelled(client.to_polars(job, f"{name}.rows").rows())
        assert ours == spelled(plain.execute(text).fetchall()), name
        if name not in (
            "q02",
            "q10",
            "q13",
            "q15",
            "q20",
        ):  # The generator's texts are not those of the answers.
            with next((folder / "answers-sf0.01").glob(f"{name}.*")).open(newline="") as file:
                _, *answer = csv.reader(file, delimiter="|")
            assert len(ours) == len(answer), name
            for row, cells in zip(ours, answer, strict=True):
                texts = (cell.replace("NULL", "") for cell in cells or [""])
                assert row == [
                    round(float(t), 6) if type(c) is float else t for c, t in zip(row, texts, strict=True)
                ], name
