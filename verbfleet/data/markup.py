"""Putting users' text into Markdown, or on one line, so that it stays text."""

import re
import string
from typing import Any

from verbfleet.data.records.values import json_text

LINE_BREAKERS = r"\x00-\x1f\x7f-\x9f\u2028\u2029"
# An underscore inside a word starts no emphasis, so names such as pass_rate stay readable.
MARKDOWN_SYNTAX = re.compile(rf"[\\`*\[\]|~<>&$#{LINE_BREAKERS}]|(?<![^\W_])_|_(?![^\W_])|^\s|\s\Z")
UNFIT_FOR_CODE_SPAN = re.compile(rf"[`|<>{LINE_BREAKERS}]|\]\(|^ | $")
HTML_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def display_text(value: Any) -> str:
    return value if isinstance(value, str) else json_text(value)


def markdown_text(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        char = match[0]
        return HTML_ENTITIES.get(char) or (f"\\{char}" if char in string.punctuation else f"&#{ord(char)};")

    return MARKDOWN_SYNTAX.sub(escape, text)


def markdown_code(text: str) -> str:
    """A code span, or escaped text where a span, which knows no escapes, could not hold it."""
    return f"`{text}`" if text and not UNFIT_FOR_CODE_SPAN.search(text) else markdown_text(text)


def single_line(text: str) -> str:
    return re.sub(f"[{LINE_BREAKERS}]+", " ", text)
