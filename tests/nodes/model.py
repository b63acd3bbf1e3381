"""Each node again, cell by cell in plain Python. It shares no code with the runtime."""

import hashlib
import json
import math
import operator
import re
import statistics
from fractions import Fraction
from functools import reduce

MARKERS = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
MODELS = {}


class Fails(Exception):
    """The node must fail too."""


def models(node_id):
    return lambda function: MODELS.setdefault(node_id, function)


def r6(x):
    if x is None:
        return None
    if not math.isfinite(x):
        raise Fails
    return round(float(x), 6) or 0.0


def share(part, whole):
    return r6(part / whole) if whole else 0.0


def text(cell):
    if cell is None or isinstance(cell, str):
        return cell
    return json.dumps(cell, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def key(cell):
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else text(cell)


def number(cell):
    if isinstance(cell, int | float):
        return float(cell)
    if cell is None or (isinstance(cell, str) and cell.strip().lower() in MARKERS):
        return None
    if isinstance(cell, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", cell.strip()):
        return float(cell)
    raise Fails


def view(rows, field, read=lambda cell: cell):
    if rows and not any(field in row for row in rows):
        raise Fails
    return [read(row.get(field)) for row in rows]


def tuples(rows, fields, read):
    return list(zip(*(view(rows, field, read) for field in fields), strict=True))


def known(values):
    return [value for value in values if value is not None]


def added(rows, name, values):
    return [{**row, name: value} for row, value in zip(rows, values, strict=True)]


def where(rows, marks):
    return [row for row, mark in zip(rows, marks, strict=True) if mark]


def names(rows):
    return list(dict.fromkeys(name for row in rows for name in row))


def missing(count):
    return {"missing_count": count} if count else {}


def quantile(values, q):
    values = sorted(values)
    position = q * (len(values) - 1)
    low, high = values[math.floor(position)], values[math.ceil(position)]
    return low + (position - math.floor(position)) * (high - low)


def mean(values):
    return math.fsum(values) / len(values)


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
            return math.fsum([first, *(x if op == "add" else -x for x in rest)])
        return reduce(
            {"multiply": operator.mul, "divide": operator.truediv, "min": min, "max": max}[op], rest, first
        )

    return (added(rows, output_field, [r6(result(cells)) for cells in tuples(rows, fields, number)]),)


def among(cell, values, ignore_case):
    if cell is None:
        return None
    if type(cell) in (int, float) and any(
        re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", v) and float(v) == cell for v in values
    ):
        return True
    return key(cell).lower() in map(str.lower, values) if ignore_case else key(cell) in values


def between(x, low, high, include_high=True):
    if x is None:
        return None
    return (low is None or x >= low) and (high is None or x < high or (include_high and x == high))


def blank(cell):
    return cell is None or (isinstance(cell, str) and not cell.strip())


@models("feature.flag")
def _(rows, field, output_field, values, min_value, max_value, ignore_case):
    flags = view(
        rows,
        field,
        lambda c: among(c, values, ignore_case) if values else between(number(c), min_value, max_value),
    )
    return (added(rows, output_field, [None if flag is None else int(flag) for flag in flags]),)


def gate(rows, matches, exclude=False):
    passed = where(rows, [bool(match) != exclude for match in matches])
    rejected = where(rows, [bool(match) == exclude for match in matches])
    counts = {"total_count": len(rows), "passed_count": len(passed), "rejected_count": len(rejected)}
    return (
        passed,
        rejected,
        {**counts, "pass_rate": share(len(passed), len(rows)), **missing(matches.count(None))},
    )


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


@models("join.keyed_enrich")
def _(left_rows, right_rows, key_field, how, right_prefix):
    right_keys = view(right_rows, key_field, key)
    others = [name for name in names(right_rows) if name != key_field]
    rows, matched = [], 0
    for row, k in zip(left_rows, view(left_rows, key_field, key), strict=True):
        found = k is not None and k in right_keys
        matched += found
        match = right_rows[right_keys.index(k)] if found else dict.fromkeys(others)
        if found or how == "left":
            new = {right_prefix + name: match[name] for name in others if name in match}
            rows.append({**row, **{name: cell for name, cell in new.items() if row.get(name) is None}})
    return rows, {"left_count": len(left_rows), "matched_count": matched, "output_count": len(rows)}


@models("join.on_keys")
def _(left_rows, right_rows, left_fields, right_fields, how, right_prefix):
    right_fields = right_fields or left_fields
    left_keys, right_keys = tuples(left_rows, left_fields, key), tuples(right_rows, right_fields, key)
    taken = names(left_rows) or (left_fields if how == "full" else [])
    renamed = {
        name: right_prefix + name + ("_right" if right_prefix + name in taken else "")
        for name in names(right_rows)
        if name not in right_fields
    }
    rows, matched = [], 0

    def beside(left, right):
        return {**left, **{new: right[name] for name, new in renamed.items() if name in right}}

    for row, k in zip(left_rows, left_keys, strict=True):
        matches = where(right_rows, [None not in k and k == other for other in right_keys])
        matched += bool(matches)
        if how == "anti":
            rows += [] if matches else [row]
        else:
            rows += [beside(row, match) for match in matches or [dict.fromkeys(renamed)] * (how != "inner")]
    for row, k in zip(right_rows, right_keys, strict=True):
        if how == "full" and (None in k or k not in left_keys):
            keys = {
                own: row[other] for own, other in zip(left_fields, right_fields, strict=True) if other in row
            }
            rows.append(beside({name: None for name in taken if name not in left_fields} | keys, row))
    counts = {"left_count": len(left_rows), "right_count": len(right_rows)}
    return rows, {**counts, "matched_count": matched, "output_count": len(rows)}


@models("join.stack")
def _(top_rows, bottom_rows, source_field):
    rows = []
    for side, own, other in (("top", top_rows, bottom_rows), ("bottom", bottom_rows, top_rows)):
        extra = dict.fromkeys(set(names(other)) - set(names(own))) | (
            {source_field: side} if source_field else {}
        )
        rows += [{**row, **extra} for row in own]
    return (rows,)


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


def labelled(rows, score_field, label_field):
    return [(s, y >= 1) for s, y in tuples(rows, [score_field, label_field], number) if None not in (s, y)]


@models("eval.binary_metrics")
def _(rows, score_field, label_field, threshold):
    pairs = labelled(rows, score_field, label_field)
    hits = sum(y and s >= threshold for s, y in pairs)
    precision = hits / (sum(s >= threshold for s, _ in pairs) or 1)
    recall = hits / (sum(y for _, y in pairs) or 1)
    metrics = {
        "sample_count": len(pairs),
        "precision": r6(precision),
        "recall": r6(recall),
        "f1": share(2 * precision * recall, precision + recall),
        "accuracy": share(sum((s >= threshold) == y for s, y in pairs), len(pairs)),
        "brier_score": share(math.fsum((s - y) * (s - y) for s, y in pairs), len(pairs)),
    }
    return ({**metrics, **missing(len(rows) - len(pairs))},)


@models("eval.ranking_metrics")
def _(rows, score_field, label_field):
    pairs = labelled(rows, score_field, label_field)
    positives, negatives = ([s for s, y in pairs if y == side] for side in (True, False))
    wins = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    precisions = [
        count * (sum(other >= p for other in positives) / sum(s >= p for s, _ in pairs))
        for p, count in {p: positives.count(p) for p in positives}.items()
    ]
    metrics = {
        "sample_count": len(pairs),
        "positive_count": len(positives),
        "roc_auc": share(sum(wins), len(wins)),
        "average_precision": share(math.fsum(precisions), len(positives)),
    }
    return ({**metrics, **missing(len(rows) - len(pairs))},)


@models("agg.group_summary")
def _(rows, group_field, value_field):
    keys = ["unassigned" if k is None else k for k in view(rows, group_field, key)]
    numbers, table = view(rows, value_field, number), []
    for group in sorted(set(keys)):
        values = known(where(numbers, [k == group for k in keys]))
        figures = {
            name: r6(f(values)) if values else None
            for name, f in (("sum", math.fsum), ("mean", mean), ("max", max))
        }
        table.append({"group": group, "count": keys.count(group), **figures})
    table.sort(key=lambda row: math.inf if row["mean"] is None else -row["mean"])
    stats = {"group_count": len(table), "total_rows": len(rows), **missing(numbers.count(None))}
    return {"columns": ["group", "count", "sum", "mean", "max"], "rows": table}, stats


def measured(rows, quantiles, distinct_fields, quantile_fields, **fields):
    functions = {"sum": math.fsum, "mean": mean, "median": statistics.median, "min": min, "max": max}
    wanted = [(field, name, f) for name, f in functions.items() for field in fields[f"{name}_fields"]]
    for q in map(float, quantiles.split(",")):
        name = f"p{q * 100:g}".replace(".", "_")
        wanted += [(field, name, lambda values, q=q: quantile(values, q)) for field in quantile_fields]
    figures = {"count": len(rows)}
    for field, name, f in wanted:
        values = known(number(row.get(field)) for row in rows)
        figures[f"{field}_{name}"] = r6(f(values)) if values else None
    return figures | {
        f"{field}_distinct": len(set(known(key(row.get(field)) for row in rows))) for field in distinct_fields
    }


def skipped_cells(rows, quantiles, distinct_fields, **fields):
    tuples(rows, distinct_fields, key)
    return missing(sum(view(rows, field, number).count(None) for field in set().union(*fields.values())))


@models("agg.group_by")
def _(rows, group_fields, **measures):
    keys, groups = tuples(rows, group_fields, key), []
    for group in dict.fromkeys(keys):
        members = where(rows, [k == group for k in keys])
        first = {field: members[0][field] for field in group_fields if field in members[0]}
        groups.append({**first, **measured(members, **measures)})
    return groups, {"group_count": len(groups), "total_rows": len(rows), **skipped_cells(rows, **measures)}


@models("agg.totals")
def _(rows, **measures):
    return ({**measured(rows, **measures), **skipped_cells(rows, **measures)},)


@models("shape.sort")
def _(rows, fields, order, limit):
    positions = list(range(len(rows)))
    for field, direction in reversed(list(zip(fields, order * len(fields), strict=False))):
        cells = view(rows, field)
        try:
            keys = [cell if type(cell) is int else number(cell) for cell in cells]
        except Fails:
            keys = []
        keys = keys if known(keys) else list(map(text, cells))
        last = [i for i in positions if keys[i] is None]
        first = [i for i in positions if keys[i] is not None]
        positions = sorted(first, key=keys.__getitem__, reverse=direction == "desc") + last
    return ([rows[i] for i in positions[:limit]],)


@models("shape.limit")
def _(rows, limit, skip):
    return (rows[skip:][:limit],)


@models("shape.select")
def _(rows, fields, exclude):
    tuples(rows, fields, key)
    return ([{name: cell for name, cell in row.items() if (name in fields) != exclude} for row in rows],)


@models("shape.rename")
def _(rows, fields, new_names):
    tuples(rows, fields, key)
    renamed = dict(zip(fields, new_names, strict=True))
    if set(new_names) & (set(names(rows)) - set(fields)):
        raise Fails
    return ([{renamed.get(name, name): cell for name, cell in row.items()} for row in rows],)


@models("format.table")
def _(rows, fields, max_rows):
    tuples(rows, fields, key)
    columns = fields or names(rows)
    table = {
        "columns": columns,
        "rows": [{name: row.get(name) for name in columns} for row in rows[:max_rows]],
    }
    return table, {"row_count": len(rows), "column_count": len(columns)}
