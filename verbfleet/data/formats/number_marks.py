"""Which decimal mark each column of a file is written with."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Literal, NamedTuple

import polars as pl

from verbfleet.data.records.amounts import (
    AMBIGUOUS_PATTERN,
    AMOUNT_PATTERN,
    ZERO_DASH_PATTERN,
    NumberMarks,
    likeliest_decimal,
    split_amounts,
)
from verbfleet.data.records.cells import first_present_cells, is_missing_marker
from verbfleet.data.records.columns import CellFailure, counted, quoted
from verbfleet.data.records.series import count_true, first_row
from verbfleet.data.steps import note

VERSION_PATTERN = r"^[A-Za-z]?[0-9]+\.[0-9]+[.A-Za-z][-.0-9A-Za-z]*$"
"""Beside `1.2.3` or `2.0b`, a cell such as `1.100` is a version or a code."""


class Convention(NamedTuple):
    kind: Literal["numbers", "amounts", "mixed"]
    """Bare numbers; numbers with currency signs, brackets or the like; or either among a few words."""
    decimal: str
    ambiguous: bool = False
    """Whether a cell that stays text, such as `1.200 €`, would be another number under the other mark."""


def find_conventions(
    columns: Mapping[str, pl.Series], typed: Mapping[str, pl.Series], marks: NumberMarks
) -> dict[str, Convention]:
    """The columns that hold numbers which plain typing, given as `typed`, would miss or misread.

    A column that fits one decimal mark settles it for the columns that fit both.
    """
    guessing = len(marks.decimals()) > 1
    suspects = [
        n for n, texts in columns.items() if typed[n].dtype != pl.Int64 and _may_hold_marks(texts, marks)
    ]
    plain_floats = [name for name in suspects if typed[name].dtype == pl.Float64]
    fitting = _fitting_columns(columns, [name for name in suspects if name not in plain_floats], marks)
    texts = {name: c for name, c in columns.items() if typed[name].dtype == pl.String and name not in fitting}
    others = {name: found for name, column in texts.items() if (found := _amounts_or_mixed(column, marks))}
    if not fitting and not others and "." in marks.decimals() and (marks.delimiter == "," or not guessing):
        return {}
    fitting |= _fitting_columns(columns, plain_floats, marks)
    if guessing:
        fitting = _without_codes(columns, fitting, marks)
    shown = {fits[0] for fits in fitting.values() if len(fits) == 1}
    shown = shown or {fits[0] for _, fits in others.values() if len(fits) == 1}
    candidates = {name: (Convention("numbers", ""), fits) for name, fits in fitting.items()} | others
    conventions = {}
    for name, (convention, fits) in candidates.items():
        decimal = fits[0] if len(fits) == 1 else _settle_decimal(name, columns[name], shown, marks)
        if decimal == "," or name not in plain_floats:
            conventions[name] = convention._replace(decimal=decimal)
    if guessing:
        _note_readings(columns, conventions, marks)
    return conventions


def respelled(texts: pl.Series, convention: Convention, marks: NumberMarks) -> pl.Series:
    """The cells with their digits in plain spelling. Words, and what stands around the digits, stay."""
    if convention.kind == "numbers":
        return marks.plain_spelling(texts, convention.decimal)
    before, digits, after = texts.str.extract_groups(AMOUNT_PATTERN).struct.unnest()
    fits = digits.str.contains(marks.pattern(convention.decimal)).fill_null(False)
    return (before + marks.plain_spelling(digits, convention.decimal) + after).zip_with(fits, texts)


def _note_readings(
    columns: Mapping[str, pl.Series], conventions: Mapping[str, Convention], marks: NumberMarks
) -> None:
    readings = []
    for name, convention in conventions.items():
        if convention.kind == "numbers" or convention.ambiguous:
            texts, plain = columns[name], respelled(columns[name], convention, marks)
            if (changed := plain != texts).any():
                readings.append(
                    f"in {quoted(name)} read {texts.filter(changed)[0]!r} as {plain.filter(changed)[0]}"
                )
    if readings:
        more = f", and likewise in {counted(len(readings) - 3, 'more column')}" if readings[3:] else ""
        note(f"{', '.join(readings[:3])}{more}; if that is wrong, set `decimal_mark`")


def _amounts_or_mixed(texts: pl.Series, marks: NumberMarks) -> tuple[Convention, list[str]] | None:
    """The kind of a text column that holds numbers, and the decimal marks that fit it."""
    ambiguous = has_a_mark(texts) and texts.str.contains(marks.doubtful_pattern()).any()
    first = first_present_cells(texts)
    if not ambiguous and not all(re.search(f"{AMOUNT_PATTERN}|{ZERO_DASH_PATTERN}", cell) for cell in first):
        return None
    cells = texts.filter(~is_missing_marker(texts))
    # Codes such as `0042` and `+44` are common, and not worth taking apart.
    if not ambiguous and cells.str.contains("^[+]?[0-9 ]*$").all():
        return None
    amounts = split_amounts(cells)
    fits = likeliest_decimal(amounts, marks)
    is_number = amounts.fit(marks, fits[0])
    words = cells.filter(~is_number)
    if words.is_empty():
        return Convention("amounts", "", ambiguous), fits
    if len(marks.decimals()) > 1 and words.str.contains(VERSION_PATTERN).any():
        return None
    ambiguous = cells.filter(is_number).str.contains(marks.doubtful_pattern()).any()
    return (
        (Convention("mixed", "", True), fits)
        if ambiguous and count_true(is_number) >= words.n_unique()
        else None
    )


def has_a_mark(texts: pl.Series) -> bool:
    """Short cells are searched as one text, three times faster than one by one."""
    is_short = texts.estimated_size() < min(64 * len(texts), 1 << 26)
    return (texts.str.join("") if is_short else texts).str.contains("[.,]").any()


def _may_hold_marks(texts: pl.Series, marks: NumberMarks) -> bool:
    """Checks only the first cells, which rules out most columns cheaply."""
    first = first_present_cells(texts)
    return any(all(re.fullmatch(marks.pattern(mark), cell) for cell in first) for mark in marks.decimals())


def _fitting_columns(
    columns: Mapping[str, pl.Series], names: list[str], marks: NumberMarks
) -> dict[str, list[str]]:
    """For each column, the decimal marks under which every cell is a number or missing, if there are any."""
    fitting: dict[str, list[str]] = {}
    for name, decimal in product(names, marks.decimals()):
        is_number = columns[name].str.contains(marks.pattern(decimal))
        if is_number.any() and is_missing_marker(columns[name].filter(~is_number)).all():
            fitting.setdefault(name, []).append(decimal)
    return fitting


def _without_codes(
    columns: Mapping[str, pl.Series], fitting: dict[str, list[str]], marks: NumberMarks
) -> dict[str, list[str]]:
    """Phone numbers, network addresses and lists such as `1,2` can fit a pattern by chance."""
    present = {name: columns[name].filter(~is_missing_marker(columns[name])) for name in fitting}
    commas = [present[name].str.contains(",") for name, fits in fitting.items() if fits == [","]]
    mostly_commas = any(found.sum() * 2 > len(found) for found in commas)
    commas_are_lists = marks.delimiter == "," and (["."] in fitting.values() or not mostly_commas)
    kept = {}
    for name, fits in fitting.items():
        cells = present[name]
        in_groups = cells.str.contains(r"^[0-9]+(?:[ .][0-9]{3}){2,}$").all()
        is_code = in_groups and cells.str.count_matches("[ .]").n_unique() == 1
        if is_code or (commas_are_lists and fits == [","]):
            example = cells.filter(cells.str.contains("[^-0-9]"))[0]
            note(f"kept column {name!r} ({example!r}) as text; if it holds numbers, set `decimal_mark`")
        else:
            kept[name] = fits
    return kept


def _settle_decimal(name: str, texts: pl.Series, shown: set[str], marks: NumberMarks) -> str:
    doubtful = texts.filter(texts.str.contains(AMBIGUOUS_PATTERN))
    if len(shown) == 1:
        return next(iter(shown))
    if doubtful.is_empty() or marks.delimiter == "," or re.search("[$£¥₹][^.]*,", doubtful[0]):
        return "."
    cell = doubtful[0]
    readings = f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}"
    if not marks.delimiter or ("." in cell and marks.delimiter != ";" and not shown):
        taken = "first" if "." in cell else "second"
        note(
            f"column {name!r}: {cell!r} could be {readings}; took the {taken}, which `decimal_mark` overrules"
        )
        return "."
    remedy = 'Set `decimal_mark` to "." or ",", or list the column in `text_columns`'
    raise CellFailure(name, cell, f"row {first_row(texts == cell)}", f"could be {readings}. {remedy}")
