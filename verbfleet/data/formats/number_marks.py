"""Numbers written with a decimal comma or thousands marks, respelled so that typing reads them."""

import re
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import polars as pl

from verbfleet.data.records.cells import first_present_cells, is_missing_marker
from verbfleet.data.records.columns import counted, quoted
from verbfleet.data.records.series import first_row
from verbfleet.data.steps import StepFailure, note

THOUSANDS_MARKS = {",": ",", ".": ".", " ": " \u00a0\u202f\u2009", "'": "'\u2019", "none": ""}


class NumberMarks(NamedTuple):
    decimal: str = "auto"
    thousands: str = "auto"
    delimiter: str = ","
    """Of the file. It is the only hint where cells such as `1,200` can be read in two ways."""

    def decimals(self) -> list[str]:
        """The decimal marks that are still possible."""
        if self.decimal == self.thousands != "auto":
            raise StepFailure(f"`decimal_mark` and `thousands_mark` cannot both be {self.decimal!r}")
        return [mark for mark in ".," if self.decimal in ("auto", mark) and mark != self.thousands]

    def grouping(self, decimal: str) -> str:
        """The characters that may stand between thousands."""
        kinds = THOUSANDS_MARKS if self.thousands == "auto" else [self.thousands]
        return "".join(THOUSANDS_MARKS[kind] for kind in kinds).replace(decimal, "")

    def pattern(self, decimal: str) -> str:
        whole = "0|[1-9][0-9]*"
        if grouping := self.grouping(decimal):
            whole += f"|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+"
        if "," in grouping:
            whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # Lakhs and crores.
        return f"^-?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


def respell_numbers(
    columns: Mapping[str, pl.Series], typed: Mapping[str, pl.Series], marks: NumberMarks
) -> dict[str, pl.Series]:
    """Those of the columns that hold such numbers, in plain spelling. `typed` is their plain typing.

    A column that fits one decimal mark settles it for the columns that fit both.
    """
    guessing = len(marks.decimals()) > 1
    texts_and_floats = [name for name in columns if typed[name].dtype != pl.Int64]
    suspects = [name for name in texts_and_floats if _may_hold_marks(columns[name], marks)]
    plain_floats = [name for name in suspects if typed[name].dtype == pl.Float64]
    fitting = _fitting_columns(columns, [name for name in suspects if name not in plain_floats], marks)
    if not fitting and "." in marks.decimals() and (marks.delimiter == "," or not guessing):
        return {}
    fitting |= _fitting_columns(columns, plain_floats, marks)
    if guessing:
        fitting = _without_codes(columns, fitting, marks)
    shown = {fits[0] for fits in fitting.values() if len(fits) == 1}
    respelled, readings = {}, []
    for name, fits in fitting.items():
        texts = columns[name]
        if name in plain_floats and fits == ["."]:
            continue
        decimal = fits[0] if len(fits) == 1 else _settle_decimal(name, texts, shown, marks)
        plain = _plain_spelling(texts, decimal, marks.grouping(decimal))
        if (changed := plain != texts).any():
            respelled[name] = plain
            readings.append(
                f"in {quoted(name)} read {texts.filter(changed)[0]!r} as {plain.filter(changed)[0]}"
            )
    if guessing and readings:
        more = f", and likewise in {counted(len(readings) - 3, 'more column')}" if readings[3:] else ""
        note(f"{', '.join(readings[:3])}{more}; if that is wrong, set `decimal_mark`")
    return respelled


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
    doubtful = texts.filter(texts.str.contains("[.,]"))
    if len(shown) == 1:
        return next(iter(shown))
    if doubtful.is_empty() or marks.delimiter == ",":
        return "."
    cell = doubtful[0]
    readings = f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}"
    if "." in cell and marks.delimiter != ";" and not shown:
        note(f"column {name!r}: {cell!r} could be {readings}; took the first, which `decimal_mark` overrules")
        return "."
    raise StepFailure(
        f"column {name!r}, row {first_row(texts == cell)}: {cell!r} could be {readings}. "
        'Set `decimal_mark` to "." or ",", or list the column in `text_columns`'
    )


def _plain_spelling(texts: pl.Series, decimal: str, grouping: str) -> pl.Series:
    replacements = dict.fromkeys(grouping, "") | {decimal: "."}
    return texts.str.replace_many(replacements)
