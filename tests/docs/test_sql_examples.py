"""Each SQL example, run as the manual prints it, beside the same job done another way."""

import csv
import json
import re
import sqlite3
from collections import Counter, defaultdict
from decimal import ROUND_HALF_UP, Decimal

import fastexcel
import pandas as pd
import pytest

from tests.docs.test_manual import blocks
from tests.support.reference import ROOT
from verbfleet.schemas.documents import parse_document

EXAMPLES = ROOT / "examples"
COMMANDS = {
    line.split()[2].partition("/")[0]: line.split()
    for line in blocks("docs/start/examples.md", "sh")[0].splitlines()
}


@pytest.fixture
def example(client):
    def run(name, output="rows"):
        _, _, recipe, *options = COMMANDS[name]
        inputs = {
            port: EXAMPLES / path for port, _, path in (option.partition("=") for option in options[1::2])
        }
        job = client.run(EXAMPLES / recipe, inputs)
        assert job.succeeded, job.error
        return client.to_polars(job, output).rows()

    return run


def lines(name):
    with (EXAMPLES / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def revenue(by, statuses):
    totals = Counter()
    for order in lines("monthly-revenue/orders.csv"):
        if statuses(order["status"]):
            totals[by(order)] += int(order["quantity"]) * Decimal(order["unit_price"])
    return totals


def test_rainfall(example):
    days = pd.read_csv(EXAMPLES / "rainfall/seattle-weather.csv", parse_dates=["date"])
    months = days.groupby([days.date.dt.year, days.date.dt.month]).precipitation
    rain, wet = months.sum(), months.apply(lambda mm: (mm >= 1).sum())
    wettest = [
        (*key, round(rain[key], 1), wet[key], round(100 * rain[key] / rain[key[0]].sum(), 1))
        for key in rain.groupby(level=0).idxmax()
    ]
    assert [(y, m, float(mm), n, share) for y, m, mm, n, share in example("rainfall")] == wettest


def test_cohort_retention(example):
    months = defaultdict(set)
    for order in lines("cohort-retention/orders.csv"):
        months[order["customer_id"]].add(int(order["ordered_on"][5:7]))
    active = Counter((min(seen), month - min(seen)) for seen in months.values() for month in seen)
    found = [(cohort.month, *rest) for cohort, *rest in example("cohort-retention")]
    assert found == [
        (c, later, n, pytest.approx(n / active[c, 0], abs=5e-4)) for (c, later), n in sorted(active.items())
    ]


def test_growth_and_the_guides_recipe(example, client):
    a, b, c = (
        total
        for _, total in sorted(revenue(lambda o: o["ordered_on"][:7], lambda s: s != "refunded").items())
    )
    expected = [
        (a, None, a),
        (b, round(float(b / a) - 1, 3), a + b),
        (c, round(float(c / b) - 1, 3), a + b + c),
    ]
    assert [row[1:] for row in example("growth")] == expected
    guide = parse_document(blocks("docs/guides/sql.md", "yaml")[0].encode(), "revenue.yaml", 1 << 20)
    job = client.run(guide, {"orders": EXAMPLES / "monthly-revenue/orders.csv"})
    assert client.to_polars(job)["revenue"].to_list() == [a, b, c]


def test_top_three(example):
    totals = revenue(lambda order: (order["region"], order["product"]), lambda status: status == "paid")
    ranked = sorted(((*key, total) for key, total in totals.items()), key=lambda row: (row[0], -row[2]))
    assert example("top-three") == [
        row for row in ranked if sum(r[0] == row[0] and r[2] > row[2] for r in ranked) < 3
    ]


def test_sessions(example):
    events = pd.read_json(EXAMPLES / "sessions/events.jsonl", lines=True).astype(
        {"ts": "datetime64[us, UTC]"}
    )
    starts = ~(events.groupby("user_id").ts.diff() <= pd.Timedelta(minutes=30))
    sessions = events.groupby([events.user_id, starts.groupby(events.user_id).cumsum()])
    expected = [
        (*key, s.ts.min(), (s.ts.max() - s.ts.min()).seconds, " > ".join(s.page)) for key, s in sessions
    ]
    assert example("sessions") == expected


def test_pivot(example):
    orders = pd.read_csv(EXAMPLES / "monthly-revenue/orders.csv")
    assert example("pivot") == list(
        orders.pivot_table("quantity", "product", "region", "sum").itertuples(name=None)
    )


def test_as_of_join(example):
    def in_euros(payment):
        known = [
            r
            for r in lines("as-of-join/rates.csv")
            if r["currency"] == payment["currency"] and r["valid_from"] <= payment["paid_on"]
        ]
        return (
            (Decimal(payment["amount"]) * Decimal(known[-1]["eur_rate"])).quantize(
                Decimal("0.01"), ROUND_HALF_UP
            )
            if known
            else None
        )

    assert [row[-1] for row in example("as-of-join")] == list(map(in_euros, lines("as-of-join/payments.csv")))


def test_reconciliation(example):
    cents = sqlite3.connect(":memory:")
    cents.execute("create table moves (invoice, cents)")
    owed = [
        (row["invoice"], -int(row["total"].replace(".", ""))) for row in lines("reconciliation/invoices.csv")
    ]
    paid = [
        (re.search(r"INV-\d+", row["reference"].upper())[0], int(re.sub(r"\D", "", row["amount"])))
        for row in lines("reconciliation/bank.csv")
    ]
    cents.executemany("insert into moves values (?, ?)", owed + paid)
    expected = cents.execute(
        "select invoice, sum(cents) from moves group by 1 having sum(cents) <> 0"
    ).fetchall()
    cents.close()
    assert [(row[0], row[-1] * 100) for row in example("reconciliation", "differences.rows")] == expected
    assert ("INV-1005", -1) in expected


def test_api_dump(example):
    orders = json.loads((EXAMPLES / "api-dump/orders.json").read_text(), parse_float=Decimal)["data"]
    expected = [
        (
            o["id"],
            o["customer"]["name"],
            o["customer"]["address"]["city"],
            line["sku"],
            line["qty"] * line["price"],
        )
        for o in orders
        for line in o["lines"]
    ]
    assert example("api-dump") == expected


def test_second_sheet(example):
    book = fastexcel.read_excel(EXAMPLES / "second-sheet/finance.xlsx")
    spent = book.load_sheet("Actuals", header_row=2).to_pandas().groupby("cost_centre").spent.sum()
    found = example("second-sheet")
    assert [(row[0], float(row[2])) for row in found] == [
        (name, round(total, 2)) for name, total in spent.items()
    ]
    assert found[1][1:] == (Decimal("1200.5"), found[1][2], Decimal("1200.5") - found[1][2])
