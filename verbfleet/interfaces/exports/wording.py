"""Counts and values as people read them."""

import json
import re
from decimal import Decimal
from typing import Any

NUMBER_TYPE = r"[A-Z]*INT(EGER)?|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_words(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


def typed_text(cell: Any, sql_type: str) -> str:
    """A dataset's cell. A decimal keeps all its places, and a null is empty."""
    if type(cell) is float and (scale := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", sql_type)):
        return f"{Decimal(repr(cell)):.{scale[1]}f}"
    return "" if cell is None else as_text(cell)


def dataset_changes(change: dict[str, Any]) -> str:
    """How two datasets differ, as a sentence."""
    found = [f"column {name} added ({kind})" for name, kind in change["columns_added"].items()]
    found += [f"column {name} removed" for name in change["columns_removed"]]
    found += [f"column {name} {old} → {new}" for name, (old, new) in change["columns_retyped"].items()]
    counts = {what: change[f"rows_{what}"] for what in ("added", "removed", "changed")}
    found += [f"{counted(count, 'row')} {what}" for what, count in counts.items() if count]
    if not any(counts.values()) and not change["same_order"]:
        found.append("the same rows in another order")
    return ", ".join(found) or "the same cells in another file"
