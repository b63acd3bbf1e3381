"""The steps of the triage recipe in plain pandas, which caches nothing."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.contenders import Work

MEASURES = ["errors", "requests", "latency_ms"]
WINDOW = 4


def ingest(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, engine="pyarrow")


def check(rows: pd.DataFrame) -> pd.DataFrame:
    if len(rows) < 2 or not {"event_id", "service", *MEASURES} <= set(rows.columns):
        raise ValueError("the events break their contract")
    return rows


def dedupe(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop_duplicates("event_id", ignore_index=True)


def impute(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.fillna({name: rows[name].median() for name in MEASURES if rows[name].hasnans})


def clamp(rows: pd.DataFrame) -> pd.DataFrame:
    low, high = rows["latency_ms"].quantile([0.05, 0.95]).round(6)
    return rows.assign(latency_ms=rows["latency_ms"].astype(float).clip(low, high))


def error_rate(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(error_rate=(rows["errors"] / rows["requests"]).round(6))


def latency_z(rows: pd.DataFrame) -> pd.DataFrame:
    window = rows["latency_ms"].rolling(WINDOW, min_periods=1)
    deviation = window.std(ddof=0)
    # A running variance leaves a residue in a flat window; no real deviation here is that small.
    scores = ((rows["latency_ms"] - window.mean()) / deviation).where(deviation >= 1e-3, 0.0)
    return rows.assign(latency_z=scores.round(6))


def score(rows: pd.DataFrame, bias: float) -> pd.DataFrame:
    logit = (bias + 8.0 * rows["error_rate"] + 1.25 * rows["latency_z"]).clip(-30, 30)
    return rows.assign(risk_score=(1 / (1 + np.exp(-logit))).round(6))


def gate(rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    return rows[rows["risk_score"] >= 0.5], len(rows)


def enrich(gated: tuple[pd.DataFrame, int], owners: pd.DataFrame) -> pd.DataFrame:
    return gated[0].merge(owners.drop_duplicates("service"), on="service", how="left")


def summarize(rows: pd.DataFrame) -> pd.DataFrame:
    summary = rows.groupby("team")["risk_score"].agg(["count", "sum", "mean", "max"]).round(6)
    return summary.sort_values(["mean", "team"], ascending=[False, True])


def report(summary: pd.DataFrame, gated: tuple[pd.DataFrame, int]) -> str:
    passed, total = len(gated[0]), gated[1]
    metrics = {
        "pass_rate": round(passed / total, 6),
        "passed_count": passed,
        "rejected_count": total - passed,
        "total_count": total,
    }
    lines = ["# Tabular Anomaly Triage Report", "", "## Headline Metrics", ""]
    lines += [f"- **{name}**: `{value}`" for name, value in metrics.items()]
    lines += ["", "## Summary Table", "", "| group | count | sum | mean | max |", "|---|---|---|---|---|"]
    lines += [f"| {' | '.join(map(str, row))} |" for row in summary.itertuples()]
    return "\n".join(lines) + "\n"


class Triage(Work):
    def __init__(self, folder: Path, owners: Path) -> None:
        self._owners = owners

    def run(self, events: Path, bias: float) -> str:
        rows = ingest(events)
        for step in (check, dedupe, impute, clamp, error_rate, latency_z):
            rows = step(rows)
        risky = gate(score(rows, bias))
        return report(summarize(enrich(risky, ingest(self._owners))), risky)
