"""Running users' regular expressions, so that one which backtracks without end is refused in seconds.

Python's `re` cannot be stopped. A pattern that could backtrack badly therefore runs on the `regex` package,
which has the same syntax and a timeout.
"""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from verbfleet.data.records.columns import quoted
from verbfleet.data.steps import StepFailure

PATTERN_SECONDS = 3.0
CHARACTERS_PER_SECOND = 200_000
"""A pattern gets this much more time for more text. An ordinary one is a hundred times faster."""
MAY_BACKTRACK = re.compile(
    r"\)(?:[+*]|\{[0-9]*,|\{[0-9]{2})|(?:(?:\\.|\[[^\]]*\]|[^\\])[*+]\??[()]*){4}|(?:\.[*+].*?){4}|(?:.\?){20}"
)
"""A repeated group, as in `(a+)+`; four repeats in a row; four of `.*`; or twenty optional characters."""


def _with_timeout(pattern: str, flags: int = 0) -> Any:
    import regex

    try:
        return regex.compile(pattern, flags | regex.VERSION0)
    except regex.error as error:
        raise StepFailure(f"the pattern {quoted(pattern)} cannot be used: {error}") from None


def _too_slow(pattern: str, where: str) -> StepFailure:
    return StepFailure(
        f"the pattern {quoted(pattern)} backtracks too much {where}, and was stopped. A repeat inside a "
        "repeat, as in (a+)+, does that: remove one, or make it possessive (a++)"
    )


def cell_matcher(pattern: str, whole: bool) -> Callable[[str], bool]:
    """Whether a cell matches, from start to end if `whole`, or else anywhere."""
    if not MAY_BACKTRACK.search(pattern):
        plain = re.compile(pattern).fullmatch if whole else re.compile(pattern).search
        return lambda text: plain(text) is not None
    match = getattr(_with_timeout(pattern), "fullmatch" if whole else "search")
    deadline = time.thread_time() + PATTERN_SECONDS

    def matches(text: str) -> bool:
        nonlocal deadline
        now = time.thread_time()
        deadline = min(deadline, now + PATTERN_SECONDS) + (len(text) + 20) / CHARACTERS_PER_SECOND
        try:
            return match(text, timeout=max(deadline - now, 0)) is not None
        except TimeoutError:
            raise _too_slow(pattern, f"on {quoted(text)}") from None

    return matches


def find_matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    if not MAY_BACKTRACK.search(pattern.pattern):
        yield from pattern.finditer(text)
        return
    search, end = _with_timeout(pattern.pattern, re.MULTILINE), 0
    try:
        for match in search.finditer(text, timeout=PATTERN_SECONDS + len(text) / CHARACTERS_PER_SECOND):
            end = match.end()
            yield match
    except TimeoutError:
        raise _too_slow(pattern.pattern, f"from line {text.count(chr(10), 0, end) + 1} on") from None
