"""Seeded records and parameters for each node: nulls, ragged rows, mixed types, no rows, awkward names."""

import random

import polars as pl

from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.records.values import Records

NAMES = [
    "*",
    "^a.*$",
    "",
    "key",
    "value 2",
    "first",
    "json",
    'q"\\\n',
    "{}",
    "é😀",
    "number",
    "len",
    "literal",
]
WORDS = [
    "a",
    "A",
    "ab",
    "1",
    "007",
    "1.5",
    "NA",
    "",
    " ",
    "é",
    "Éa",
    'say "hi"',
    "a\\b\n",
    "\0",
    "unassigned",
    "{}",
]

NUMERIC_CELLS = [
    lambda r: r.randint(-3, 9),
    lambda r: r.randint(0, 1),
    lambda r: r.random(),
    lambda r: r.randint(-2_000_000, 2_000_000) / 2_000_000,
    lambda r: r.uniform(-1, 1) * 10.0 ** r.randint(-12, 18),
    lambda r: r.choice([0.0, -0.0, 1.0, 0.5, 1.5, 1e-9, 1e16, -1e16, 0.1, 7.3e9 + 0.1234565]),
    lambda r: r.choice([True, False]),
    lambda r: r.choice(["3", "007", "-1.5", " 2 ", "+4", "1e3", ".5", "NA", "n/a", "", "None"]),
]
ANY_CELLS = [
    *NUMERIC_CELLS,
    *[lambda r: r.choice(WORDS)] * 4,
    lambda r: r.choice([1, 1.0, "1", 2, 2.5]),
    lambda r: r.choice([2**53 + 1, 2**53, -(2**63), 1]),
    lambda r: r.choice([2**64, 1e22, 10**22, [1, "a"], {"b": 1.0, "a": None}, []]),
]


def generated_rows(r, numeric, others, height):
    rows = [{} for _ in range(height)]
    for name in [*numeric, *others]:
        pool = NUMERIC_CELLS if name in numeric and r.random() < 0.97 else ANY_CELLS
        kinds = r.sample(pool, r.choice([1, 1, 1, 2, 3]))
        null_rate, absent_rate = r.choice([0, 0, 0, 0.2, 0.2, 0.6, 1]), r.choice([0, 0, 0, 0.2])
        for row in rows:
            if r.random() >= absent_rate:
                row[name] = None if r.random() < null_rate else r.choice(kinds)(r)
    return rows


def generated_params(r, a, b, c, k, j):
    """Parameters by node, given three numeric columns and two of anything."""

    def some(*fields):
        return r.sample(fields, r.randint(1, len(fields)))

    out = {"output_field": r.choice(["out", a, k])}
    bounds = r.choice([{"min_value": 0}, {"max_value": 1}, {"min_value": -1, "max_value": 0.5}])
    values = {"field": k, "values": some("a", "1", "1.50", "007", "é", "true", "")}
    pattern = {"field": k, "pattern": r.choice([r"\d+", "^a", r"(?i)é.?", ""])}
    verdict = {"max_rate": r.choice([0, 0.2, 0.5])}
    labelled = {"score_field": a, "label_field": b}
    measures = {
        f"{m}_fields": r.sample([a, b], r.randint(0, 2))
        for m in ("sum", "mean", "median", "min", "max", "quantile")
    }
    measures |= {"distinct_fields": some(j, a), "quantiles": r.choice(["0.95", "0, 0.333,1"])}
    return {
        "agg.group_by": {"group_fields": some(k, j), **measures},
        "agg.group_summary": {"group_field": k, "value_field": a},
        "agg.totals": measures,
        "clean.dedupe_by_key": {"key_field": k},
        "clean.impute_numeric": {"fields": some(a, b), "fill_value": r.choice([0, 0.1234565])},
        "clean.winsorize_outliers": {
            "field": a,
            "lower_q": r.choice([0, 0.05, 0.49]),
            "upper_q": r.choice([0.51, 0.9, 1]),
        },
        "eval.binary_metrics": labelled,
        "eval.ranking_metrics": labelled,
        "feature.arithmetic": {"fields": some(a, b, c), "constant": r.choice([None, 0, 3, 1e6]), **out},
        "feature.flag": {**r.choice([values, {"field": a, **bounds}]), **out},
        "feature.ratio_column": {"numerator": a, "denominator": b, "epsilon": r.choice([1e-9, 0.5]), **out},
        "feature.rolling_zscore": {"field": a, "window": r.choice([2, 3, 5, 40]), **out},
        "filter.by_pattern": pattern,
        "filter.by_range": {"field": a, **bounds},
        "filter.by_text": {"field": k, "text": r.choice(["a", "É", ".", "", '"'])},
        "filter.by_value": values,
        "filter.not_null": {"fields": some(a, k)},
        "filter.threshold_gate": {"field": a, "threshold": r.choice([0, 0.5, 1])},
        "format.table": {"fields": r.choice([[], some(k, a)]), "max_rows": r.choice([1, 1000])},
        "join.keyed_enrich": {"key_field": k, "right_prefix": r.choice(["", "r."])},
        "join.on_keys": r.choice(
            [{"left_fields": some(k, j)}, {"left_fields": [k], "right_fields": [j], "right_prefix": "r."}]
        ),
        "join.stack": {"source_field": r.choice(["", "side"])},
        "model.keyword_weighted_score": {
            "text_field": k,
            "keywords": some(" A", "a", "", "É", '"', "1", "\\"),
            **out,
        },
        "model.linear_risk_score": {
            "feature_fields": [a, b, c],
            "weights_csv": r.choice(["1", "8,-1.25, 0"]),
            "bias": -1.1,
            **out,
        },
        "shape.limit": {"limit": r.choice([0, 2, 500]), "skip": r.choice([0, 1, 50])},
        "shape.rename": {"fields": [a, k], "new_names": r.choice([[k, a], ["x", "y"], ["x", b]])},
        "shape.select": {"fields": some(a, k, j)},
        "shape.sort": {
            "fields": r.sample([a, k, j], 2),
            "order": some("asc", "desc"),
            "limit": r.choice([None, 0, 3]),
        },
        "validate.allowed_values": {**values, **verdict},
        "validate.holdout_split": {"key_field": k, "salt": r.choice(["", "é"])},
        "validate.null_rate": {"fields": some(a, k), **verdict},
        "validate.pattern": {**pattern, **verdict},
        "validate.range": {"field": r.choice([a, k]), **bounds, **verdict},
        "validate.schema_contract": {"required_fields": some(a, k), "min_rows": r.choice([0, 2])},
        "validate.unique": {"fields": some(k, j), **verdict},
    }


def generated_case(node_id, seed):
    """A node's inputs as JSON, and its parameters."""
    r = random.Random(f"{node_id} {seed}")
    node, names = builtin_nodes()[node_id], r.sample(NAMES, 6)
    params = {p.name: r.choice(p.choices) for p in node.params if p.choices}
    params |= {p.name: r.random() < 0.5 for p in node.params if p.param_type == "bool"}
    params |= generated_params(r, *names[:5])[node_id]
    heights = [0, 1, 2, 5, 5, 12, 12, 30, 120]
    inputs = {
        port.name: generated_rows(r, [*names[:2], names[2 + 3 * side]], names[3:5], r.choice(heights))
        for side, port in enumerate(node.inputs)
    }
    return inputs, params


def in_chunks(rows):
    """The same records, with each column cut in two at a different place."""
    columns = {
        name: pl.concat([column[: cut + 1], column[cut + 1 :]], rechunk=False)
        for cut, (name, column) in enumerate(rows.columns.items())
    }
    return Records(columns, rows.height)
