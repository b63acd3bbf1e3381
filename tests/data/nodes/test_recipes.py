"""Whole recipes, through the client and the sandbox, against SQLite and brute force."""

import csv
import math
import sqlite3
import statistics
from collections import defaultdict
from contextlib import closing

import pytest
import yaml

from tests.support.reference import ROOT, shared
from verbfleet import Client

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Client(home=tmp_path_factory.mktemp("home")) as client:
        yield client


def outputs_of(client, recipe, inputs):
    job = client.run(recipe, inputs)
    assert job.succeeded, job.error
    assert job.receipt.proof != "skipped"
    return client.outputs(job)


def chain(*steps):
    """A recipe that reads CSV as step `s0` and passes the rows through these steps, `s1` and on."""
    wired, source = [{"step_id": "s0", "node_id": "ingest.csv_rows"}], "s0.rows"
    for index, (node_id, params) in enumerate(steps, 1):
        wired.append({"step_id": f"s{index}", "node_id": node_id, "params": params, "in": {"rows": source}})
        source = f"s{index}.{'passed' if node_id.startswith('filter.') else 'rows'}"
    return {"recipe_id": "chain", "title": "Chain", "goal": "Test.", "steps": wired}


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def sql(query, **files):
    """Every cell is loaded as text, except that `NA` is null."""
    with closing(sqlite3.connect(":memory:")) as database:
        for table, path in files.items():
            rows = csv_rows(path)
            database.execute(f"create table {table} ({', '.join(rows[0])})")
            cells = [[None if cell == "NA" else cell for cell in row.values()] for row in rows]
            database.executemany(f"insert into {table} values ({', '.join('?' * len(rows[0]))})", cells)
        return database.execute(query).fetchall()


def report_rows(outputs):
    lines = [line for line in outputs["report"]["report_md"].splitlines() if line.startswith("| ")]
    return [line[2:-2].split(" | ") for line in lines[1:]]


def as_shown(rows):
    return [[str(round(cell, 6) if isinstance(cell, float) else cell) for cell in row] for row in rows]


def test_the_revenue_example_agrees_with_sqlite(client):
    orders = EXAMPLES / "monthly-revenue/orders.csv"
    outputs = outputs_of(client, orders.with_name("recipe.yaml"), {"raw_csv": orders})
    expected = sql(
        """select strftime('%Y-%m', ordered_on), region, count(*), total(quantity * unit_price)
        from orders where status != 'refunded' group by 1, 2 order by 1, 2""",
        orders=orders,
    )
    assert len(expected) == 9
    assert report_rows(outputs) == as_shown(expected)
    saved = [
        [row[name] for name in ("month", "region", "orders", "revenue")] for row in outputs["revenue"]["rows"]
    ]
    assert as_shown(saved) == as_shown(expected)


def test_the_error_rate_example_agrees_with_brute_force(client):
    log = EXAMPLES / "error-rate/access.log"
    requests = defaultdict(list)
    for words in map(str.split, log.read_text().splitlines()):
        requests[words[6].split("?")[0]].append((words[8].startswith("5"), int(words[10])))
    expected = []
    for endpoint, pairs in requests.items():
        failures, times = zip(*pairs, strict=True)
        slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
        expected.append((endpoint, len(pairs), statistics.fmean(failures), slow))
    expected.sort(key=lambda row: (-row[2], row[0]))
    assert report_rows(outputs_of(client, log.with_name("recipe.yaml"), {"clean_text": log})) == as_shown(
        expected
    )


def test_the_top_customers_example_agrees_with_sqlite(client):
    files = {name: EXAMPLES / f"top-customers/{name}.csv" for name in ("invoices", "customers")}
    inputs = {f"{name}.raw_csv": path for name, path in files.items()}
    expected = sql(
        """select id, name, country, count(*), total(amount), max(cast(amount as real))
        from invoices join customers on id = customer_id group by id order by 5 desc limit 10""",
        **files,
    )
    assert report_rows(outputs_of(client, EXAMPLES / "top-customers/recipe.yaml", inputs)) == as_shown(
        expected
    )


def test_the_quality_gate_example_blocks_on_the_rows_that_sqlite_finds(client):
    shipments = EXAMPLES / "quality-gate/shipments.csv"
    recipe = yaml.safe_load(shipments.with_name("recipe.yaml").read_text())
    bad = sql(
        "select rowid, shipment_id from s where cast(weight_kg as real) not between 0.1 and 1000", s=shipments
    )
    job = client.run(recipe, {"raw_csv": shipments})
    assert (job.outcome, job.error.code, len(bad)) == ("blocked", "gate_failed", 2)
    assert all(f"row {number} (" in job.error.message for number, _ in bad)

    recipe["steps"][-1]["params"]["on_violation"] = "drop"
    weights = outputs_of(client, recipe, {"raw_csv": shipments})["weights"]
    assert [(row["row_number"], row["shipment_id"]) for row in weights["offending"]] == bad
    assert len(weights["rows"]) == 28


def test_the_model_evaluation_example_agrees_with_sqlite(client):
    predictions = EXAMPLES / "model-evaluation/predictions.csv"
    ((auc, average_precision),) = sql(
        """with r as (select cast(score as real) s, churned = 'yes' y from p) select
        (select avg((a.s > b.s) + (a.s = b.s) / 2.0) from r a, r b where a.y and not b.y),
        (select avg((select avg(b.y) from r b where b.s >= a.s)) from r a where a.y)""",
        p=predictions,
    )
    line = outputs_of(client, predictions.with_name("recipe.yaml"), {"raw_csv": predictions})["report"][
        "digest_line"
    ]
    assert f"average_precision={round(average_precision, 6)}," in line
    assert f"roc_auc={round(auc, 6)}," in line


def test_penguins_agree_with_figures_computed_apart(client):
    path = shared("data/real/penguins.csv")
    recipe = chain(
        ("clean.impute_numeric", {"fields": ["body_mass_g"]}),
        ("feature.ratio_column", {"numerator": "body_mass_g", "denominator": "flipper_length_mm"}),
        ("agg.group_summary", {"group_field": "species", "value_field": "ratio"}),
    )
    outputs = outputs_of(client, recipe, {"raw_csv": path})
    expected = sql(
        """with r as (select species, round(1.0 * body_mass_g / flipper_length_mm, 6) ratio from p)
        select species, count(*), total(ratio), avg(ratio), max(ratio) from r group by 1 order by 4 desc""",
        p=path,
    )
    table = outputs["s3"]["summary_table"]
    assert [[row[name] for name in table["columns"]] for row in table["rows"]] == [
        pytest.approx(list(row), abs=1e-6) for row in expected
    ]
    assert outputs["s1"]["impute_stats"]["imputed_cells"] == 2
    assert outputs["s3"]["agg_stats"] == {"group_count": 3, "total_rows": 344, "missing_count": 2}


def test_new_york_weather_agrees_with_figures_computed_apart(client):
    """The file gives each hour in UTC, and again as a local month, which checks the time zone."""
    path = shared("data/real/nyc_weather.csv")
    measures = {"mean_fields": ["temp"], "sum_fields": ["precip"], "max_fields": ["wind_gust"]}
    recipe = chain(
        ("date.bucket", {"field": "time_hour", "time_zone": "America/New_York", "output_field": "period"}),
        ("agg.group_by", {"group_fields": ["origin", "period"], **measures}),
        ("shape.sort", {"fields": ["origin", "period"]}),
    )
    expected = sql(
        """select origin, printf('%d-%02d', year, month), count(*), avg(temp), total(precip),
        max(cast(wind_gust as real)) from w group by 1, 2 order by 1, 2""",
        w=path,
    )
    names = ("origin", "period", "count", "temp_mean", "precip_sum", "wind_gust_max")
    rows = outputs_of(client, recipe, {"raw_csv": path})["s3"]["rows"]
    assert len(rows) == 36
    assert [[row[name] for name in names] for row in rows] == [
        pytest.approx(list(row), abs=1e-6) for row in expected
    ]


def test_new_york_pressure_anomalies_agree_with_figures_computed_apart(client):
    path = shared("data/real/nyc_weather.csv")
    recipe = chain(
        ("filter.by_value", {"field": "origin", "values": ["JFK"]}),
        ("clean.winsorize_outliers", {"field": "pressure"}),
        ("feature.rolling_zscore", {"field": "pressure", "window": 24}),
    )
    outputs = outputs_of(client, recipe, {"raw_csv": path})
    values = [
        float(row["pressure"]) for row in csv_rows(path) if row["origin"] == "JFK" and row["pressure"] != "NA"
    ]
    low, *_, high = (round(cut, 6) for cut in statistics.quantiles(values, n=20, method="inclusive"))
    outside = sum(not low <= value <= high for value in values)
    assert outputs["s2"]["clamp_stats"] == {"clamped_count": outside, "lower_bound": low, "upper_bound": high}
    values, scores = [min(max(value, low), high) for value in values], []
    for end, value in enumerate(values, 1):
        window = values[max(0, end - 24) : end]
        mean = statistics.fmean(window)
        deviation = math.dist(window, [mean] * len(window)) / math.sqrt(len(window))
        scores.append((value - mean) / deviation if deviation > 1e-9 else 0.0)
    assert outputs["s3"]["zscores"] == pytest.approx(scores, abs=1e-6)


def test_the_awkward_spike_is_forgotten(client):
    recipe = chain(("feature.rolling_zscore", {"field": "v", "window": 3}))
    scores = outputs_of(client, recipe, {"raw_csv": shared("data/awkward/13-rolling-after-spike.csv")})["s1"][
        "zscores"
    ]
    assert (scores[3], scores[6]) == (1.224745, 0.0)


def test_the_awkward_sums_do_not_depend_on_order(client):
    recipe = chain(("agg.group_summary", {"group_field": "till", "value_field": "amount"}))
    table = outputs_of(client, recipe, {"raw_csv": shared("data/awkward/14-sum-order.csv")})["s1"][
        "summary_table"
    ]
    assert {row["group"]: row["sum"] for row in table["rows"]} == {"A": 0.6, "B": 0.6, "C": 1.0}


@pytest.mark.parametrize(("how", "bases"), [("inner", ["dock"]), ("left", ["dock", None, None])])
@pytest.mark.parametrize(
    ("node_id", "key"),
    [("join.keyed_enrich", {"key_field": "van"}), ("join.on_keys", {"left_fields": ["van"]})],
)
def test_the_awkward_null_keys_match_nothing(client, node_id, key, how, bases):
    recipe = chain()
    wiring = {"left_rows": "s0.rows", "right_rows": "right.rows"}
    recipe["steps"] += [
        {"step_id": "right", "node_id": "ingest.csv_rows"},
        {"step_id": "joined", "node_id": node_id, "params": {**key, "how": how}, "in": wiring},
    ]
    inputs = {
        "s0.raw_csv": shared("data/awkward/16-null-keys.csv"),
        "right.raw_csv": shared("data/awkward/16-null-keys.right.csv"),
    }
    assert [row["base"] for row in outputs_of(client, recipe, inputs)["joined"]["rows"]] == bases
