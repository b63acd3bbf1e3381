"""A Hamilton dataflow with its cache on. Each public function here is one of its nodes."""

import sys
from pathlib import Path

import pandas as pd
from hamilton import driver

from benchmarks.contenders import Triage, steps


def events(events_text: str) -> pd.DataFrame:
    return steps.ingest(events_text)


def checked(events: pd.DataFrame) -> pd.DataFrame:
    return steps.check(events)


def unique(checked: pd.DataFrame) -> pd.DataFrame:
    return steps.dedupe(checked)


def filled(unique: pd.DataFrame) -> pd.DataFrame:
    return steps.impute(unique)


def clamped(filled: pd.DataFrame) -> pd.DataFrame:
    return steps.clamp(filled)


def rated(clamped: pd.DataFrame) -> pd.DataFrame:
    return steps.error_rate(clamped)


def standardized(rated: pd.DataFrame) -> pd.DataFrame:
    return steps.latency_z(rated)


def scored(standardized: pd.DataFrame, bias: float) -> pd.DataFrame:
    return steps.score(standardized, bias)


def gated(scored: pd.DataFrame) -> tuple:
    return steps.gate(scored)


def teams(owners_text: str) -> pd.DataFrame:
    return steps.ingest(owners_text)


def enriched(gated: tuple, teams: pd.DataFrame) -> pd.DataFrame:
    return steps.enrich(gated, teams)


def summary(enriched: pd.DataFrame) -> pd.DataFrame:
    return steps.summarize(enriched)


def report(summary: pd.DataFrame, gated: tuple) -> str:
    return steps.report(summary, gated)


def start(folder: Path) -> Triage:
    flow = driver.Builder().with_modules(sys.modules[__name__]).with_cache(path=folder).build()

    def triage(events: Path, owners: Path, bias: float) -> str:
        inputs = {"events_text": events.read_text(), "owners_text": owners.read_text(), "bias": bias}
        return str(flow.execute(["report"], inputs=inputs)["report"])

    return triage
