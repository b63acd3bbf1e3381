"""The rules that all nodes share, one cell at a time."""

import json
import math
import re
from decimal import Decimal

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


def figure(x):
    return r6(x) if abs(x) >= 0.001 else float(f"{x:.6g}") or 0.0


def significant(x, terms=None):
    """15 digits, and for a sum no more decimals than its terms show."""
    if x is None:
        return None
    if not math.isfinite(x):
        raise Fails
    decimals = max(14 - Decimal(repr(x)).adjusted(), 0)
    if terms:
        places = max(max(-Decimal(repr(term)).normalize().as_tuple().exponent, 0) for term in terms)
        if places < decimals or (places <= 6 and abs(x) < 2**52 / 10**places):
            decimals = places
    return round(x, decimals) or 0.0


def integers(cells):
    """The cells as integers, or None if one is written in another way."""
    texts = [None if number(cell) is None else text(cell).strip() for cell in cells]
    if all(re.fullmatch(r"[-+]?\d{1,28}", t) for t in known(texts)):
        return [t and int(t) for t in texts]
    return None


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


def gate(rows, matches, exclude=False):
    passed = where(rows, [bool(match) != exclude for match in matches])
    rejected = where(rows, [bool(match) == exclude for match in matches])
    counts = {"total_count": len(rows), "passed_count": len(passed), "rejected_count": len(rejected)}
    return (
        passed,
        rejected,
        {**counts, "pass_rate": share(len(passed), len(rows)), **missing(matches.count(None))},
    )
