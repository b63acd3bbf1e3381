"""Number formats as a spreadsheet writes them, such as `#,##0.00`, `0.0%` and `$#,##0`."""

import re
from collections.abc import Collection, Mapping
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any, NamedTuple

from verbfleet.data.records.columns import describe_unknown, quoted
from verbfleet.data.steps import StepFailure, UnknownColumn

NUMBER_FORMAT = re.compile(r"([^#0-9%]{0,20})(#,##)?0(?:\.(0{1,15}))?( ?%)?((?![.,])[^#0-9%]{0,20})")
NUMBER_AS_TEXT = re.compile(r"-?[0-9]{1,60}(\.[0-9]{1,60})?")
"""How a dataset spells a decimal that no float can hold."""


class NumberFormat(NamedTuple):
    prefix: str
    grouped: bool
    places: int
    percent: str
    suffix: str

    def apply(self, value: Any) -> Any:
        """Halves round away from zero, as on an invoice. What is no number stays as it is."""
        if type(value) not in (int, float) and not (type(value) is str and NUMBER_AS_TEXT.fullmatch(value)):
            return value
        with localcontext(rounding=ROUND_HALF_UP, prec=400):
            number = Decimal(str(value)) * (100 if self.percent else 1)
            digits = format(abs(number), f"{',' * self.grouped}.{self.places}f")
        sign = "-" if number < 0 and digits.strip("0.") else ""
        return f"{sign}{self.prefix}{digits}{self.percent}{self.suffix}"


def number_format(text: str) -> NumberFormat:
    if not (found := NUMBER_FORMAT.fullmatch(text)):
        raise StepFailure(
            f"{quoted(text)} is not a number format; write one such as 0, #,##0.00, 0.0%, $#,##0 or 0.0 kg"
        )
    return NumberFormat(found[1], bool(found[2]), len(found[3] or ""), found[4] or "", found[5])


def formats_by_name(formats: Mapping[str, str], names: Collection[str]) -> dict[str, NumberFormat]:
    for name in formats:
        if name not in names:
            raise UnknownColumn(f"in number_formats, {describe_unknown(name, names, 'name')}")
    return {name: number_format(text) for name, text in formats.items()}


def formatted(values: Mapping[str, Any], formats: Mapping[str, NumberFormat]) -> dict[str, Any]:
    return {name: formats[name].apply(value) if name in formats else value for name, value in values.items()}
