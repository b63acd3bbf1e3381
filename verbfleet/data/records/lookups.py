"""Repeated keys, and finding the keys of one column in another. A null key equals nothing."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from verbfleet.data.records.columns import quoted
from verbfleet.data.records.series import repeated

MANY_KEYS = 20_000
MOST_CATEGORIES = 10_000
"""A column with more distinct keys holds identifiers, where a difference in letter case is intended."""


def is_repeat(keys: pl.Series, keep: str = "first") -> pl.Series:
    """True for each row but the first, or the last, of its key."""
    if len(keys) >= MANY_KEYS:
        # Where most keys are unique, finding equal hashes by sorting is three times faster than a hash table.
        hashes = keys.hash()
        ordered = hashes.sort()
        later = ordered.slice(1)
        shared = later.filter(later == ordered.slice(0, len(later)))
        if len(shared) < len(keys) // 4:
            suspects = hashes.is_in(shared.implode()).arg_true()
            repeats = suspects.filter(repeats_among(keys.gather(suspects), keep))
            return repeated(False, len(keys)).scatter(repeats, True)
    return repeats_among(keys, keep)


def repeats_among(keys: pl.Series, keep: str) -> pl.Series:
    repeats = ~(keys.is_first_distinct() if keep == "first" else keys.is_last_distinct())
    return repeats & keys.is_not_null() if keys.has_nulls() else repeats


def positions_in(keys: pl.Series, lookup: pl.Series) -> pl.Series:
    """For each key, the position of its first occurrence in the lookup, or null."""
    firsts = lookup.to_frame("key").with_row_index("position").lazy().unique("key", keep="first")
    found = keys.to_frame("key").lazy().join(firsts, on="key", how="left", maintain_order="left")
    return found.select("position").collect(engine="in-memory").to_series()


def combined_keys(parts: Sequence[pl.Series]) -> pl.Series:
    """One key for several columns; null if any part is. Lengths keep ("a", "bc") apart from ("ab", "c")."""
    if len(parts) == 1:
        return parts[0]
    pieces = [piece for part in parts for piece in (part.str.len_bytes(), part)]
    return pl.select(pl.concat_str(map(pl.lit, pieces), separator=":")).to_series()


def lookalikes(keys: pl.Series, others: pl.Series) -> str | None:
    """A key and another that a person would take for the same, such as `'north' and 'NORTH'`."""

    def plain(key: str) -> str:
        key = re.sub("[\u200c\u200d\ufe0e\ufe0f]", "", unicodedata.normalize("NFKC", key))
        return " ".join(key.casefold().split()).removesuffix(".")

    sides = [side.unique(maintain_order=True) for side in (keys, others)]
    if max(map(len, sides)) > MOST_CATEGORIES:
        return None
    by_plain = {plain(key): key for key in reversed(sides[1].to_list()) if key is not None}
    for key in filter(None, sides[0].to_list()):
        if (other := by_plain.get(plain(key), key)) != key:
            return f"{quoted(key)} and {quoted(other)}"
    return None
