"""The small files in `faults/`, each of a kind that data tools get wrong, as whole jobs."""

import json
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from verbfleet import Client

FAULTS = Path(__file__).with_name("faults")

RIGHT_VALUES = {
    "01": ("s2.totals", {"amount_sum": [4500.0], "count": [3]}),
    "03": ("s0.totals", {"v_sum": [3700.0]}),
    "04": ("s0.rows", {"valid_to": ["9999-12-31T23:59:59", "2026-06-01T12:00:00", "0001-01-01T00:00:00"]}),
    "05": ("s1.rows", {"item": ["c"], "amount": ["$1,300.00"]}),
    "07": ("s0.rows", {"worked": [135000, 28800, 220500]}),
    "09": ("s2.totals", {"cost_sum": [3.3e-06]}),
    "11": ("s0.rows", {"region": ["north", "south"], "amt_sum": [3.0, 12.0]}),
    "12": ("s0.rows", {"m": ["2026-01", "2026-02"]}),
    "13": ("s1.rows", {"at": ["2026-03-14"]}),
    "15": ("j.join_stats", {"matched_count": [2]}),
    "16": ("j.join_stats", {"matched_count": [2]}),
    "17": ("s1.passed", {"contract": ["a", "c"]}),
    "18": ("s1.totals", {"amount_sum": [1203.75]}),
    "19": ("s1.totals", {"amount_sum": [1000.25]}),
    "21": ("s1.totals", {"amount_sum": [0.195]}),
    "22": ("s1.totals", {"amount_sum": [800.25]}),
    "23": ("s0.totals", {"amount_sum": [6.5]}),
    "26": ("s0.rows", {"Store": ["A", "B", "C"], "Q1 Units": [3, 4, 5], "Q2 Amount": [9.5, 0.0, 3.0]}),
    "28": ("s0.totals", {"order.total_sum": [10.5]}),
    "29": ("s1.passed", {"country": ["SE"]}),
    "30": ("s1.totals", {"v_p50": [1000.0]}),
    "35": ("s3.rows", {"amt_usd": [61538.4615384615]}),
    "36": ("s2.rows", {"id_min": [1234567890123456789], "id_max": [1234567890123456790]}),
}
RIGHT_IN_SQL = {
    "03": ("select sum(v) from t", "3700"),
    "04": ("select max(valid_to) from t", "9999-12-31 23:59:59"),
    "05": ("select arg_max(item, amount) from t", "c"),
    "07": ("select sum(worked) from t", "384300"),
    "09": ("select sum(tokens * price) from t", "0.00000330"),
    "11": ("select sum(amt) from t where region = 'south'", "12"),
    "12": ("select min(m) from t", "2026-01"),
    "17": ("select count(*) from t where valid_to >= '2026-01-01'", "2"),
    "18": ("select sum(amount) from t", "1203.75"),
    "19": ("select sum(amount) from t", "1000.25"),
    "21": ("select sum(amount) from t", "0.195"),
    "22": ("select sum(amount) from t", "800.25"),
    "23": ("select sum(amount)::double from t", "6.5"),
    "26": ('select sum("Q2 Amount") from t', "12.5"),
    "28": ('select sum("order".total) from t', "10.5"),
    "36": ("select max(id) - min(id) from t", "1"),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Client(home=tmp_path_factory.mktemp("home")) as client:
        yield client


def files_of(number):
    [folder] = FAULTS.glob(f"{number}-*")
    return {port: folder / name for port, name in json.loads((folder / "inputs.json").read_text()).items()}


def run(client, number):
    files = files_of(number)
    return client.run(next(iter(files.values())).with_name("recipe.yaml"), files)


def recipe(*steps):
    return {"recipe_id": "fault", "title": "A fault", "goal": "Give the right value.", "steps": list(steps)}


def said(job):
    return " | ".join(warning.message for warning in job.warnings)


def answer(client, query, file, **options):
    """The query's one cell, as text, and the job's warnings."""
    read = [{"step_id": "t", "node_id": "ingest.dataset", "params": options}] if options else []
    steps = [
        {"step_id": "query", "sql": f"select ({query})::varchar as cell"},
        {"step_id": "shown", "node_id": "format.table", "in": {"rows": "query.rows"}},
    ]
    job = client.run(recipe(*read, *steps), {"t": file})
    assert job.succeeded, job.error
    return client.output(job, "shown.table")["rows"][0]["cell"], said(job)


@pytest.mark.parametrize("number", RIGHT_VALUES)
def test_records_give_the_right_value(client, number):
    port, expected = RIGHT_VALUES[number]
    job = run(client, number)
    assert job.succeeded, job.error
    assert "dangling_transform" not in [warning.code for warning in job.warnings]
    value = client.output(job, port)
    rows = value if isinstance(value, list) else [value]
    assert repr({name: [row[name] for row in rows] for name in expected}) == repr(expected)


@pytest.mark.parametrize(
    ("number", "cause"),
    [("31", "date_format to %Y%m"), ("33", "no column 'postcode'"), ("38", "did you mean 'region'")],
)
def test_a_job_is_blocked_with_its_cause(client, number, cause):
    job = run(client, number)
    assert job.outcome == "blocked" and cause in job.error.message


def test_a_zone_with_nothing_to_convert_is_a_warning(client):
    assert "source_time_zone converts them" in said(run(client, "37"))


@pytest.mark.parametrize("number", RIGHT_IN_SQL)
def test_a_dataset_gives_the_right_value(client, number):
    query, expected = RIGHT_IN_SQL[number]
    assert answer(client, query, *files_of(number).values())[0] == expected


def test_a_dataset_follows_declared_marks_and_a_chosen_sheet(client):
    query = "select sum(amount::int) from t where amount <> '-'"
    assert answer(client, query, *files_of("01").values(), decimal_mark=",")[0] == "4500"
    assert answer(client, "select sum(amt) from t", *files_of("27").values(), sheet=2)[0] == "3"


def test_a_dataset_matches_keys_that_look_the_same_or_says_so(client, tmp_path):
    query = "select count(*) from t where city = 'Málaga'"
    assert [answer(client, query, file)[0] for file in files_of("15").values()] == ["1", "1"]
    assert "invisible characters" in answer(client, query, files_of("16")["left_rows"])[1]
    pd.DataFrame({"city": ["Ma\u0301laga"]}).to_parquet(tmp_path / "cities.parquet")
    assert "nfc_normalize" in answer(client, query, tmp_path / "cities.parquet")[1]


def test_a_dataset_reads_the_durations_of_pandas(client, tmp_path):
    hour = pd.to_timedelta([timedelta(hours=1)])
    pd.DataFrame({"a": hour.as_unit("s"), "b": hour.as_unit("ns")}).to_parquet(tmp_path / "t.parquet")
    assert answer(client, "select a + b from t", tmp_path / "t.parquet")[0] == "02:00:00"


def test_a_bound_past_2_to_the_53_is_exact(client):
    params = {"field": "id", "op": "eq", "threshold": 1234567890123456789}
    step = {"step_id": "gate", "node_id": "filter.threshold_gate", "params": params}
    job = client.run(recipe(step), {"rows": files_of("36")["raw_csv"]})
    assert client.output(job, "gate.passed") == [{"g": "a", "id": 1234567890123456789}]


def test_a_declared_encoding_decodes_the_file_and_is_part_of_the_cache_key(client, tmp_path):
    (file := tmp_path / "cities.csv").write_bytes("city\nМосква\n".encode("cp1251"))  # noqa: RUF001

    def read(**params):
        return client.run(
            recipe({"step_id": "read", "node_id": "ingest.csv_rows", "params": params}), {"raw_csv": file}
        )

    assert "set `encoding`" in read().error.message
    assert client.output(read(encoding="windows-1251"), "read.rows") == [{"city": "Москва"}]
    assert client.output(read(encoding="koi8-r"), "read.rows") == [{"city": "лНЯЙБЮ"}]
    assert "use a name such as" in read(encoding="base64").error.message
