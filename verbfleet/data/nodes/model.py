"""Scoring rows."""

import math
from decimal import Context, Decimal

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.cells import visible_text
from verbfleet.data.records.columns import column_of, with_column
from verbfleet.data.records.rounding import FLOAT_EPSILON, r6, require_finite, rounded_estimates
from verbfleet.data.records.series import drop_nulls, fill_nulls, largest_magnitude, repeated
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import Records, json_column, json_text
from verbfleet.data.records.views import as_numbers
from verbfleet.schemas.contract import Param, Port

LOGIT_LIMIT = 30.0
MODEST_LOGIT = 1e4

SCORE_OUTPUTS = [
    Port("rows", "records", "The rows with the score added."),
    Port("scores", "series", "The scores that are not null, in row order."),
]


@node(
    "model.linear_risk_score",
    inputs=[Port("rows", "records", "Rows with numeric features.")],
    outputs=SCORE_OUTPUTS,
    params=[
        Param("feature_fields", "str_list", "The columns to weigh.", required=True, format="column"),
        Param(
            "weights_csv",
            "str",
            "A weight for each feature, separated by commas, or one for all.",
            "1.0",
            format="numbers",
            one_per="feature_fields",
        ),
        Param("bias", "float", "Added to the weighted sum.", 0, min_value=-20, max_value=20),
        Param("output_field", "str", "The name of the new column.", "risk_score", format="new_column"),
    ],
    tests=[
        SelfTest(
            "weighs each feature, and gives null for a missing one",
            {"rows": [{"a": 1, "b": 1}, {"a": 2, "b": 0}, {"a": 1, "b": None}]},
            {
                "rows": [
                    {"a": 1, "b": 1, "risk_score": 0.5},
                    {"a": 2, "b": 0, "risk_score": 0.952574},
                    {"a": 1, "b": None, "risk_score": None},
                ],
                "scores": [0.5, 0.952574],
            },
            {"feature_fields": ["a", "b"], "weights_csv": "2, -1", "bias": -1},
        )
    ],
)
def linear_risk_score(
    rows: Records, *, feature_fields: list[str], weights_csv: str, bias: float, output_field: str
) -> Outputs:
    """Add a score between 0 and 1: the logistic function of a weighted sum of columns.

    The score is 1 / (1 + e^-t), rounded to six decimals, where t is the bias plus each weight times its
    feature, clamped to ±30. It is null where a feature is missing.
    """
    weights = [float(weight) for weight in weights_csv.split(",")]
    if len(weights) == 1:
        weights *= len(feature_fields)
    terms = [as_numbers(rows, field) * weight for field, weight in zip(feature_fields, weights, strict=True)]
    logits = sum(terms, repeated(bias, rows.height))
    estimates = repeated(1.0, rows.height) / ((logits * -1.0).exp() + 1.0)
    scores = rounded_estimates(
        estimates,
        logit_error(terms, bias),
        lambda position: portable_logistic(bias + math.fsum(term[position] for term in terms)),
    )
    return {"rows": with_column(rows, output_field, scores), "scores": drop_nulls(scores)}


def logit_error(terms: list[pl.Series], bias: float) -> float | pl.Series:
    """A bound on the rounding error of summing the terms in order and applying `exp`."""
    base, per_unit = abs(bias) + 4.0, (len(terms) + 1) * FLOAT_EPSILON
    size: float = sum(map(largest_magnitude, terms), base)
    if size < MODEST_LOGIT:
        return size * per_unit
    # A bound per row: one shared bound would let an outlier send every score down the slow exact path.
    sizes = sum((term.abs() for term in terms), repeated(base, len(terms[0])))
    require_finite(sizes, "the weighted sum")
    return sizes * per_unit


def portable_logistic(logit: float) -> float:
    """The platform's `exp` may differ in its last bit; `decimal` is the same everywhere."""
    clamped = max(-LOGIT_LIMIT, min(LOGIT_LIMIT, logit))
    return 1 / (1 + float(Decimal(-clamped).exp(Context(prec=40))))


@node(
    "model.keyword_weighted_score",
    inputs=[Port("rows", "records", "Rows with a text column.")],
    outputs=SCORE_OUTPUTS,
    params=[
        Param("text_field", "str", "The column to search.", "message", format="column"),
        Param("keywords", "str_list", "The words or phrases to look for.", required=True),
        Param("scale", "float", "How many keywords make a score of 1.", 3, min_value=0.5, max_value=50),
        Param("output_field", "str", "The name of the new column.", "signal_score", format="new_column"),
    ],
    tests=[
        SelfTest(
            "counts each keyword once, in any letter case",
            {"rows": [{"message": "Down, DOWN and slow"}, {"message": None}]},
            {
                "rows": [
                    {
                        "message": "Down, DOWN and slow",
                        "signal_score": 0.666667,
                        "matched_keywords": ["slow", "down"],
                    },
                    {"message": None, "signal_score": 0.0, "matched_keywords": []},
                ],
                "scores": [0.666667, 0.0],
            },
            {"keywords": ["slow", " Down", "down", "", "lost"]},
        )
    ],
)
def keyword_weighted_score(
    rows: Records, *, text_field: str, keywords: list[str], scale: float, output_field: str
) -> Outputs:
    """Add a score between 0 and 1 for how many keywords a text contains.

    Each keyword counts once if it occurs anywhere in the text, in any letter case. Keywords are trimmed, and
    blanks and repeats dropped. The score is hits / scale, at most 1. The column `matched_keywords` lists the
    hits in the order of `keywords`.
    """
    texts = visible_text(fill_nulls(as_text(column_of(rows, text_field)), "")).str.to_lowercase()
    lowered = visible_text(
        pl.Series([keyword.strip() for keyword in keywords], dtype=pl.String)
    ).str.to_lowercase()
    found = {word: texts.str.contains(word, literal=True) for word in dict.fromkeys(lowered) if word}
    hits = sum((hit.cast(pl.Int64) for hit in found.values()), repeated(0, rows.height))
    scores = pl.Series([r6(min(1.0, count / scale)) for count in range(len(found) + 1)]).gather(hits)
    matched = repeated("[]", rows.height)
    if found:
        items = [pl.when(hit).then(pl.lit(json_text(word))) for word, hit in found.items()]
        matched = pl.select("[" + pl.concat_str(items, separator=",", ignore_nulls=True) + "]").to_series()
    rows = with_column(with_column(rows, output_field, scores), "matched_keywords", json_column(matched))
    return {"rows": rows, "scores": scores}
