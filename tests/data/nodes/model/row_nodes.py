"""The nodes that change, test or split rows."""

import hashlib
import math
import operator
import re
import statistics
from fractions import Fraction
from functools import reduce

from tests.data.nodes.model.cells import (
    Fails,
    added,
    among,
    between,
    blank,
    gate,
    integers,
    key,
    known,
    mean,
    models,
    number,
    quantile,
    r6,
    share,
    significant,
    text,
    tuples,
    view,
    where,
)


@models("clean.dedupe_by_key")
def _(rows, key_field, keep):
    keys = view(rows, key_field, key)
    unique = where(
        rows,
        [k is None or k not in (keys[:i] if keep == "first" else keys[i + 1 :]) for i, k in enumerate(keys)],
    )
    return unique, {
        "input_count": len(rows),
        "unique_count": len(unique),
        "duplicates_removed": len(rows) - len(unique),
    }


@models("clean.impute_numeric")
def _(rows, fields, strategy, fill_value):
    count = 0
    for field in fields:
        numbers = view(rows, field, number)
        values = known(numbers)
        fill = (
            {"median": statistics.median, "mean": mean}[strategy](values)
            if values and strategy != "constant"
            else fill_value
        )
        rows = [{**row, field: r6(fill)} if n is None else row for row, n in zip(rows, numbers, strict=True)]
        count += numbers.count(None)
    return rows, {"imputed_cells": count, "field_count": len(fields)}


@models("clean.winsorize_outliers")
def _(rows, field, lower_q, upper_q):
    numbers = view(rows, field, number)
    low, high = (r6(quantile(known(numbers) or [0.0], q)) for q in (lower_q, upper_q))
    rows = [
        row if n is None else {**row, field: r6(min(max(n, low), high))}
        for row, n in zip(rows, numbers, strict=True)
    ]
    count = sum(not low <= r6(n) <= high for n in known(numbers))
    return rows, {"clamped_count": count, "lower_bound": low, "upper_bound": high}


@models("feature.ratio_column")
def _(rows, numerator, denominator, output_field, epsilon, null_if_zero):
    def ratio(a, b):
        if a is None or b is None or (null_if_zero and abs(b) <= epsilon):
            return None
        return r6(a / (b if abs(b) > epsilon else epsilon))

    ratios = [ratio(*pair) for pair in tuples(rows, [numerator, denominator], number)]
    return added(rows, output_field, ratios), known(ratios)


@models("feature.rolling_zscore")
def _(rows, field, output_field, window):
    seen = []

    def score(x):
        seen.append(x)
        offsets = [value - x for value in seen[-window:]]
        centre = mean(offsets)
        deviation = math.sqrt(mean([(offset - centre) ** 2 for offset in offsets]))
        return 0.0 if deviation < 1e-9 else r6(-centre / deviation)

    scores = [None if x is None else score(x) for x in view(rows, field, number)]
    return added(rows, output_field, scores), known(scores)


@models("feature.arithmetic")
def _(rows, fields, op, output_field, constant, constant_first):
    extra = known([constant])
    if len(fields) + len(extra) < 2:
        raise Fails

    def result(cells):
        first, *rest = [*extra, *cells] if constant_first else [*cells, *extra]
        if None in cells or (op == "divide" and 0 in rest):
            return None
        if op in ("add", "subtract"):
            total = sum if type(first) is int else math.fsum
            return total([first, *(x if op == "add" else -x for x in rest)])
        return reduce(
            {"multiply": operator.mul, "divide": operator.truediv, "min": min, "max": max}[op], rest, first
        )

    is_sum_or_choice = op not in ("multiply", "divide")
    sizes = [max(map(abs, known(view(rows, field, number))), default=0) for field in fields]
    columns = [integers(view(rows, field)) for field in fields]
    is_whole = None not in columns and all(x % 1 == 0 for x in extra)
    if is_sum_or_choice and is_whole and sum(map(abs, sizes + extra)) >= 2**53:
        extra = list(map(int, extra))
        return (added(rows, output_field, map(result, zip(*columns, strict=True))),)
    values = [
        significant(result(cells), is_sum_or_choice and [*cells, *extra])
        for cells in tuples(rows, fields, number)
    ]
    return (added(rows, output_field, values),)


@models("feature.flag")
def _(rows, field, output_field, values, min_value, max_value, ignore_case):
    flags = view(
        rows,
        field,
        lambda c: among(c, values, ignore_case) if values else between(number(c), min_value, max_value),
    )
    return (added(rows, output_field, [None if flag is None else int(flag) for flag in flags]),)


@models("filter.threshold_gate")
def _(rows, field, op, threshold):
    def passes(x):
        verdicts = {"gt": x > threshold, "gte": x >= threshold, "lt": x < threshold, "lte": x <= threshold}
        return verdicts.get(op, abs(x - threshold) <= 1e-9)

    return gate(rows, [None if x is None else passes(x) for x in view(rows, field, number)])


@models("filter.by_value")
def _(rows, field, values, ignore_case, exclude):
    return gate(rows, view(rows, field, lambda cell: among(cell, values, ignore_case)), exclude)


@models("filter.by_range")
def _(rows, field, min_value, max_value, include_max, exclude):
    return gate(
        rows, [between(x, min_value, max_value, include_max) for x in view(rows, field, number)], exclude
    )


@models("filter.by_text")
def _(rows, field, op, ignore_case, exclude, **params):
    fold = str.lower if ignore_case else str
    test = {"contains": str.__contains__, "starts_with": str.startswith, "ends_with": str.endswith}[op]
    return gate(
        rows,
        [None if t is None else test(fold(t), fold(params["text"])) for t in view(rows, field, text)],
        exclude,
    )


@models("filter.by_pattern")
def _(rows, field, pattern, exclude):
    return gate(
        rows, [None if t is None else bool(re.search(pattern, t)) for t in view(rows, field, text)], exclude
    )


@models("filter.not_null")
def _(rows, fields, exclude):
    return gate(rows, [not any(blanks) for blanks in tuples(rows, fields, blank)], exclude)


@models("model.linear_risk_score")
def _(rows, feature_fields, weights_csv, bias, output_field):
    weights = [float(weight) for weight in weights_csv.split(",")] * len(feature_fields)

    def score(cells):
        logit = bias + math.fsum(map(operator.mul, cells, weights))
        return r6(1 / (1 + math.exp(-max(-30, min(30, logit)))))

    scores = [None if None in cells else score(cells) for cells in tuples(rows, feature_fields, number)]
    return added(rows, output_field, scores), known(scores)


@models("model.keyword_weighted_score")
def _(rows, text_field, keywords, scale, output_field):
    words = [word for word in dict.fromkeys(keyword.strip().lower() for keyword in keywords) if word]
    hits = [[word for word in words if word in (t or "").lower()] for t in view(rows, text_field, text)]
    scores = [r6(min(1, len(found) / scale)) for found in hits]
    return added(added(rows, output_field, scores), "matched_keywords", hits), scores


@models("validate.schema_contract")
def _(rows, required_fields, min_rows, strict):
    valid = [row for row in rows if len(rows) >= min_rows and all(field in row for field in required_fields)]
    violations = 1 if len(rows) < min_rows else len(rows) - len(valid)
    if strict and violations:
        raise Fails
    return valid, {"valid_rows": len(valid), "violation_count": violations, "passed": int(not violations)}


@models("validate.holdout_split")
def _(rows, key_field, holdout_fraction, salt):
    digests = [hashlib.sha256(f"{salt}:{k or ''}".encode()).hexdigest() for k in view(rows, key_field, key)]
    holdout, train, _ = gate(
        rows, [int(d[:8], 16) % 10_000 < int(holdout_fraction * 10_000) for d in digests]
    )
    counts = {"total_count": len(rows), "train_count": len(train), "holdout_count": len(holdout)}
    return train, holdout, {**counts, "holdout_ratio": share(len(holdout), len(rows))}


def rule(rows, offends, max_rate, on_violation):
    if not rows and on_violation == "fail":
        raise Fails
    offending = where(added(rows, "row_number", range(1, len(rows) + 1)), offends)
    passed = Fraction(len(offending), len(rows) or 1) <= Fraction(str(max_rate))
    if on_violation == "fail" and not passed:
        raise Fails
    report = {"total_count": len(rows), "violation_count": len(offending), "passed": int(passed)}
    kept = where(rows, [not (offence and on_violation == "drop") for offence in offends])
    return kept, offending, {**report, "violation_rate": share(len(offending), len(rows))}


@models("validate.null_rate")
def _(rows, fields, **verdict):
    return rule(rows, [any(blanks) for blanks in tuples(rows, fields, blank)], **verdict)


@models("validate.range")
def _(rows, field, min_value, max_value, **verdict):
    def offends(cell):
        try:
            return between(number(cell), min_value, max_value) is False
        except Fails:
            return True

    return rule(rows, view(rows, field, offends), **verdict)


@models("validate.unique")
def _(rows, fields, **verdict):
    keys = tuples(rows, fields, key)
    return rule(rows, [None not in k and k in keys[:i] for i, k in enumerate(keys)], **verdict)


@models("validate.allowed_values")
def _(rows, field, values, ignore_case, **verdict):
    return rule(rows, view(rows, field, lambda cell: among(cell, values, ignore_case) is False), **verdict)


@models("validate.pattern")
def _(rows, field, pattern, **verdict):
    return rule(
        rows, [t is not None and not re.fullmatch(pattern, t) for t in view(rows, field, text)], **verdict
    )
