"""Checks that a value occurs in its quote, and the quote in the case or the requirements."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property

from case_planner.answers import Scalar
from case_planner.base import as_text, clip
from case_planner.loading.sections import unmarked

Span = tuple[int, int]

_SAME_CHARACTERS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("‘’“”−", "''\"\"-")
_SAME_CHARACTERS[ord("，")] = ord("、")  # It parts two numbers, where an ASCII comma may group digits.
_WORD = "0-9A-Za-zÀ-ÖØ-öø-ɏ_"
# A value is a whole word: neither `10` nor `A-100` occurs in `A-1001`, `10.5`, `-10` or `2026-10-01`.
_BEFORE = rf"(?<![{_WORD}])(?<![{_WORD}][-.@])"
_AFTER = rf"(?![{_WORD}])(?![-.@][{_WORD}])"
_NUMBER = re.compile(
    rf"(?:{_BEFORE}|(?<=No\.)|(?<=\bx))(?<![-.])(?<!\d[,:/])"
    r"(?P<sign>-[$€£¥]?)?(?P<digits>(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"(?![\d_万亿千百]|[-.,:/]\d|[A-Za-z]+\d|[kKM]\b)",
    re.ASCII,
)
_ENGLISH = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_CHINESE = "零一二三四五六七八九十"
_NUMERALS = f"{_CHINESE}两百千万亿点"


class Unsourced(Exception):
    """Says why a value cannot be used."""


class Sources:
    """The texts that a value may be quoted from, by name."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def holding(self, quote: str) -> str | None:
        wanted = _spellings(quote)
        return next((name for name, text in self._readings if any(each in text for each in wanted)), None)

    def origin(self, value: Scalar, quote: str, terms: Mapping[str, Scalar]) -> str:
        """The name of the source. The value is looked for there, so a quote cannot cut `100` down to `10`."""
        if not quote.strip():
            raise Unsourced(f"{_shown(value)} has no quote")
        if self.holding(quote) is None:
            raise Unsourced(f"the quote {clip(quote, 80)!r} is not in the {' or the '.join(self._texts)}")
        words = [value, *(word for word, meant in terms.items() if as_text(meant) == as_text(value))]
        for name, text in self._readings:
            for wanted in _spellings(quote):
                for place in re.finditer(re.escape(wanted), text):
                    offset = max(place.start() - 40, 0)
                    around = text[offset : place.end() + 40]
                    spans = (span for word in words for span in _occurrences(word, around))
                    if value == "" or any(
                        place.start() <= a + offset and b + offset <= place.end() for a, b in spans
                    ):
                        return name
        raise Unsourced(f"{_shown(value)} does not occur, as a whole, in its quote {clip(quote, 80)!r}")

    def lacking(self, text: str) -> list[str]:
        """The numbers and ids in a reworded passage that no source has."""
        tokens = re.findall(r"[A-Za-z-]*\d(?:[\w.,-]*\w)?", _plain(text), re.ASCII)
        return [
            token
            for token in tokens
            if not any(next(_occurrences(token, source), None) for _, source in self._readings)
        ]

    @cached_property
    def _readings(self) -> list[tuple[str, str]]:
        """Each source as it was typed, and as Markdown shows it."""
        return [
            (name, _plain(each))
            for name, text in self._texts.items()
            for each in {text: 0, _rendered(text): 0}
        ]


def _occurrences(value: Scalar, text: str) -> Iterator[Span]:
    word = _plain(as_text(value))
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", word) and not (
        isinstance(value, str) and "e" in word
    ):
        yield from _numbers(Decimal(word), text)
    elif word:
        before = _BEFORE if re.match(f"[{_WORD}]", word) else ""
        after = _AFTER if re.match(f"[{_WORD}]", word[-1]) else ""
        if word.isascii() and word.replace(" ", "").isalpha():  # `gold` is in `A Gold-tier customer`.
            pattern = rf"(?i)(?<![{_WORD}@])(?<!non-){re.escape(word)}(?![{_WORD}@]|-\d)"
        else:
            pattern = before + re.escape(word) + after
        yield from (match.span() for match in re.finditer(pattern, text))


def _numbers(number: Decimal, text: str) -> Iterator[Span]:
    """`1200.5` occurs in `$1,200.50`, and `2` in `two` and `两件`."""
    for match in _NUMBER.finditer(text):
        digits = match["digits"]
        is_code = re.match(r"0\d", digits)  # Such as 007.
        if not is_code and Decimal(digits.replace(",", "")) * (-1 if match["sign"] else 1) == number:
            yield match.span()
    if number in range(len(_ENGLISH)):
        larger = r"(?![ -](?:hundred|thousand|million|dozen))"
        yield from (
            m.span() for m in re.finditer(rf"(?i)(?<![\w-])(?<!ty ){_ENGLISH[int(number)]}\b{larger}", text)
        )
    if number in range(len(_CHINESE)):
        numeral = _CHINESE[int(number)] + "两" * (number == 2)
        yield from (m.span() for m in re.finditer(f"(?<![{_NUMERALS}])[{numeral}](?![{_NUMERALS}])", text))


def _spellings(quote: str) -> list[str]:
    """A quote may carry the list markers that the case's own lines have lost."""
    unlisted = "\n".join(map(unmarked, quote.split("\n")))
    return [each for each in dict.fromkeys([_plain(quote), _plain(unlisted)]) if each]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_SAME_CHARACTERS).split())


def _rendered(text: str) -> str:
    text = re.sub(r"(\*{1,3}|`+|(?<!\w)_{1,2})(?=\S)([^\n]{1,300}?)(?<=\S)\1", r"\2", text)
    return re.sub(r"\\([!-/:-@\[-`{-~])", r"\1", text)


def _shown(value: Scalar) -> str:
    return repr(clip(value, 80)) if isinstance(value, str) else as_text(value)
