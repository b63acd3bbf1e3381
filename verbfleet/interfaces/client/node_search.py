"""Finding a node by what somebody wants done, in their own words."""

import re
from collections.abc import Iterable

from verbfleet.schemas.contract import Contract

ALSO_CALLED = {
    "agg.group_by": "aggregate, sum, count, average, total, subtotal, summarize, summarise, median",
    "agg.profile": "describe, statistics, summarize, explore, distinct, nulls",
    "agg.totals": "sum, count, average, grand total, kpi",
    "clean.dedupe_by_key": "duplicates, remove duplicates, drop duplicates, deduplicate, distinct, unique",
    "clean.impute_numeric": "fill blanks, fillna, missing values, coalesce, null, empty",
    "clean.winsorize_outliers": "cap, clip",
    "date.bucket": "truncate, period, monthly, weekly, daily, resample",
    "date.parse": "timestamp, datetime, time zone, convert",
    "feature.arithmetic": "multiply, times, subtract, minus, plus, divide, calculate, formula, compute",
    "feature.flag": "if, condition, indicator, case when",
    "feature.ratio_column": "percent, percentage, share, rate",
    "feature.rolling_zscore": "anomaly, outlier, moving, window",
    "filter.by_pattern": "regex",
    "filter.by_text": "search, like",
    "filter.by_value": "where, equals, exclude, remove rows",
    "filter.not_null": "dropna, blank, empty, missing",
    "filter.threshold_gate": "where, greater than, less than, above, below",
    "format.chart": "plot, graph, visualize, visualise, diagram, picture, trend, distribution",
    "format.report": "document, number format, currency, percent",
    "ingest.csv_rows": "import, load, open, upload, tsv, file",
    "ingest.dataset": "excel, xlsx, spreadsheet, workbook, sheet, parquet, json, csv, import, load, upload",
    "join.keyed_enrich": "vlookup, xlookup",
    "join.on_keys": "join, merge, merge tables, combine, match, left join, inner join",
    "join.stack": "union, append, concatenate, merge, combine",
    "shape.limit": "head, top, sample",
    "shape.select": "remove columns, delete columns, reorder, pick",
    "shape.sort": "order by, rank, top, largest",
    "sql.query": "select, where, group by, join, pivot, unpivot, window, formula, duckdb",
    "text.normalize_whitespace": "trim, strip",
    "text.regex_extract": "parse, log",
    "validate.holdout_split": "train test",
    "validate.null_rate": "missing, blank, not null, check, test",
    "validate.query": "assert, check, test",
    "validate.unique": "duplicates, primary key, check, test",
}
FILLERS = frozenset({"a", "an", "the", "of", "to", "by", "my", "two", "and", "in"})


def search_nodes(text: str, nodes: Iterable[Contract]) -> list[Contract]:
    """The nodes that match every word, the best first. A name counts for more than a summary."""
    typed = _words(text)
    phrase, needed = " ".join(typed), [word for word in typed if word not in FILLERS] or typed
    ranked = []
    for node in nodes:
        others = [" ".join(_words(name)) for name in ALSO_CALLED.get(node.node_id, "").split(",")]
        own = _words(node.node_id)
        texts = ((4, own), (3, " ".join(others).split()), (1, _words(node.summary)))
        scores = [
            max((weight for weight, words in texts if any(w.startswith(word) for w in words)), default=0)
            for word in needed
        ]
        if all(scores):
            is_its_name = phrase in (" ".join(own), " ".join(_words(node.node_id.partition(".")[2])))
            ranked.append((-sum(scores) - 4 * is_its_name - 2 * (phrase in others), node.node_id, node))
    return [node for *_, node in sorted(ranked, key=lambda found: found[:2])]


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", text.lower())]
