"""Numbers as people write them: with a decimal comma or thousands marks, as money, or as a percentage."""

import re
from typing import NamedTuple

import polars as pl

from verbfleet.data.records.series import map_distinct
from verbfleet.data.steps import StepFailure

SPACES = " \u00a0\u202f\u2009"
THOUSANDS_MARKS = {",": ",", ".": ".", " ": SPACES, "'": "'\u2019", "none": ""}
MINUS_SIGNS = "-\u2212\u2013"
CURRENCY_SIGN = "(?:US|AU?|CA?|NZ|HK|S|R|MX|NT)?[$]|[€£¥￥₹₩₽₺₪₫฿₦₱₴円元]"
CURRENCY_CODE = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|TRY|RUB|UAH|BRL|MXN|"
    "ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|ILS|KRW|TWD|THB|IDR|MYR|PHP|VND|PKR|kr[.]?|zł|Kč|Ft|Fr[.]|Rs[.]?|Rp"
)
CURRENCY_ALIASES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "JPY": "¥", "kr.": "kr"}

# These patterns mean the same to Python, Polars and DuckDB. A code needs a space, as `CAD100` may be a part.
AMOUNT_PATTERN = (
    f"^((?:[{MINUS_SIGNS}+({SPACES}]|{CURRENCY_SIGN}|(?:{CURRENCY_CODE})[{SPACES}]){{0,20}})"
    f"([.,]?[0-9](?:[0-9.,'\u2019{SPACES}]*[0-9])?(?:[eE][+-]?[0-9]+)?)"
    f"([.,]?(?:[{MINUS_SIGNS})%{SPACES}]|{CURRENCY_SIGN}|[{SPACES}](?:{CURRENCY_CODE})){{0,20}})$"
)
"""Three groups: what stands before the digits, the digits with their marks, and what stands after them."""
NO_CENTS_PATTERN = f"[.,][{MINUS_SIGNS}]+"
"""The dash in `120,-` is no minus sign."""
ZERO_DASH_PATTERN = (
    f"^({CURRENCY_SIGN})[{SPACES}]*[{MINUS_SIGNS}]$|^[{MINUS_SIGNS}][{SPACES}]+({CURRENCY_SIGN})$"
)
"""Excel's accounting format shows zero as `$ -`."""
AMBIGUOUS_PATTERN = "^[^0-9]{0,8}[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]{0,8}$"
"""`1.200` is a number under either decimal mark."""


class NumberMarks(NamedTuple):
    decimal: str = "auto"
    thousands: str = "auto"
    delimiter: str = ","
    """The file's, or empty for a sheet. It is the only hint where `1,200` can be read in two ways."""

    def decimals(self) -> list[str]:
        """The decimal marks that are still possible."""
        if self.decimal == self.thousands != "auto":
            raise StepFailure(f"`decimal_mark` and `thousands_mark` cannot both be {self.decimal!r}")
        return [mark for mark in ".," if self.decimal in ("auto", mark) and mark != self.thousands]

    def doubtful_pattern(self) -> str:
        """The cells that a step could misread if they stayed as they are in a text column."""
        if self.decimals() == [","]:
            return f"{AMBIGUOUS_PATTERN}|^-?[0-9.]*,[0-9]+$"
        return AMBIGUOUS_PATTERN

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

    def plain_spelling(self, texts: pl.Series, decimal: str) -> pl.Series:
        return texts.str.replace_many(dict.fromkeys(self.grouping(decimal), "") | {decimal: "."})


class Amounts(NamedTuple):
    """A column's cells taken apart. All three are null where a cell is no amount."""

    digits: pl.Series
    negative: pl.Series
    unit: pl.Series
    """A currency, `%`, or empty."""

    def fit(self, marks: NumberMarks, decimal: str) -> pl.Series:
        """Which cells are numbers under this decimal mark."""
        return self.digits.str.contains(marks.pattern(decimal)).fill_null(False)

    def spelled(self, marks: NumberMarks, decimal: str) -> pl.Series:
        """Each as a plain number: `(1,200.50)` is `-1200.50` and `12.5%` is `12.5e-2`."""
        sign = pl.when(self.negative).then(pl.lit("-")).otherwise(pl.lit(""))
        scale = pl.when(self.unit == "%").then(pl.lit("e-2")).otherwise(pl.lit(""))
        plain = sign + pl.lit(marks.plain_spelling(self.digits, decimal)) + scale
        return pl.select(pl.when(self.fit(marks, decimal)).then(plain)).to_series()

    def clashing_units(self) -> tuple[int, int] | None:
        """The positions of two cells that cannot be compared, the one in the commonest unit first.

        A bare number goes with any currency. Beside percentages, only one below 1 is surely a fraction.
        """
        units = self.unit
        harmless = units == ""
        if (units == "%").any():
            harmless &= self.digits.str.contains("^[0.,]")
        units = units.set(harmless.fill_null(False), None)
        if units.drop_nulls().n_unique() < 2:
            return None
        usual = units == units.drop_nulls().mode().max()
        return usual.arg_true()[0], (~usual).arg_true()[0]


def split_amounts(texts: pl.Series) -> Amounts:
    texts = texts.str.strip_chars().str.replace(ZERO_DASH_PATTERN, "${1}0${2}")
    before, digits, after = texts.str.extract_groups(AMOUNT_PATTERN).struct.unnest()
    layouts = before + "0" + after.str.replace(f"^{NO_CENTS_PATTERN}|^[.,]", "")
    unit = map_distinct(layouts, _unit_of_layout, pl.String)
    invalid = unit.is_null()
    return Amounts(
        digits.set(invalid, None), layouts.str.contains(f"[{MINUS_SIGNS}(]").set(invalid, None), unit
    )


def _unit_of_layout(layout: str) -> str | None:
    """The unit in a layout such as `($0)`, or None unless it has one sign and one unit at most."""
    layout = re.sub(f"[{SPACES}]", "", layout)
    unit_pattern = f"{CURRENCY_SIGN}|{CURRENCY_CODE}|%"
    units = {CURRENCY_ALIASES.get(unit, unit) for unit in re.findall(unit_pattern, layout)}
    signs = re.sub(unit_pattern, "", layout)
    if len(units) > 1 or not re.fullmatch(rf"[{MINUS_SIGNS}+]?0|0[{MINUS_SIGNS}]|\(0\)", signs):
        return None
    return units.pop() if units else ""


def likeliest_decimal(amounts: Amounts, marks: NumberMarks) -> list[str]:
    """The decimal marks under which most cells are numbers: both, if the cells do not tell."""
    counts = {decimal: amounts.fit(marks, decimal).sum() for decimal in marks.decimals()}
    return [decimal for decimal, count in counts.items() if count == max(counts.values())]
