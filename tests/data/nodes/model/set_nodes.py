"""The nodes that join, summarise or arrange rows."""

import math
import statistics

from tests.data.nodes.model.cells import (
    Fails,
    figure,
    integers,
    key,
    known,
    mean,
    missing,
    models,
    names,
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


def measured(rows, table, quantiles, distinct_fields, quantile_fields, **fields):
    functions = {"sum": math.fsum, "mean": mean, "median": statistics.median, "min": min, "max": max}
    wanted = [(field, name, f) for name, f in functions.items() for field in fields[f"{name}_fields"]]
    for q in map(float, quantiles.split(",")):
        name = f"p{q * 100:g}".replace(".", "_")
        wanted += [(field, name, lambda values, q=q: quantile(values, q)) for field in quantile_fields]
    figures = {"count": len(rows)}
    for field, name, f in wanted:
        values = known(number(row.get(field)) for row in rows)
        sizes = [abs(x) for x in known(view(table, field, number))]
        if not values:
            value = None
        elif name not in ("sum", "min", "max"):
            is_small_mean = name == "mean" and abs(f(values)) < 0.001
            value = figure(
                significant(math.fsum(values), values) / len(values) if is_small_mean else f(values)
            )
        elif (sum if name == "sum" else max)(sizes) >= 2**53 and integers(view(table, field)):
            value = (sum if name == "sum" else f)(known(integers([row.get(field) for row in rows])))
        else:
            value = significant(f(values), values if name == "sum" else [f(values)])
        figures[f"{field}_{name}"] = value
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
        groups.append({**first, **measured(members, rows, **measures)})
    return groups, {"group_count": len(groups), "total_rows": len(rows), **skipped_cells(rows, **measures)}


@models("agg.totals")
def _(rows, **measures):
    return ({**measured(rows, rows, **measures), **skipped_cells(rows, **measures)},)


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
