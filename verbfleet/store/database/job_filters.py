"""A `JobFilter` as SQL, and the text that a search reads."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from sqlalchemy import false, func, literal_column

from verbfleet.errors import TooLarge
from verbfleet.schemas.job import JobFilter
from verbfleet.store.database.tables.jobs import jobs

MAX_SEARCH_WORDS = 16
MAX_SEARCH_LENGTH = 1000
MIN_ID_PREFIX = 6
"""A shorter word, such as `2026` or `face`, would find jobs by the chance of their ids."""

UNINDEXED_STATE = jobs.c.state + literal_column("''")
"""The state, for queries that find a job by its id. No index serves this expression, which keeps PostgreSQL
from choosing the index of states (after statistics from an idle fleet) and reading a backlog per claim."""

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_FAILED = (UNINDEXED_STATE == "failed") | (func.coalesce(jobs.c.outcome, "") == "blocked")


def words_of(title: str, verb: str, actor: str | None, labels: str | None) -> str:
    pairs = (f"{name}={value}" for name, value in json.loads(labels or "{}").items())
    return _folded(" ".join([title, verb, actor or "", *pairs]))


def labels_text(labels: Mapping[str, str]) -> str:
    return json.dumps(labels, separators=(",", ":"))


def conditions(wanted: JobFilter) -> Iterator[Any]:
    names = {name: wanted.get(name) for name in ("verb", "parent_id", "actor")}
    if any(
        _UNSTORABLE.search(str(text)) for text in (*names.values(), wanted.get("search"), wanted.get("state"))
    ):
        yield false()
        return
    yield from (jobs.c[name] == value for name, value in names.items() if value is not None)
    if (state := wanted.get("state")) is not None:
        # Nearly every job is done, so the index of states would only lead past the one of filters.
        yield state == (UNINDEXED_STATE if state == "done" else jobs.c.state)
    if (failed := wanted.get("failed")) is not None:
        yield _FAILED if failed else ~_FAILED
    for pair in (wanted.get("labels") or {}).items():
        # Not LIKE, which ignores case on SQLite.
        yield func.replace(jobs.c.labels, labels_text(dict([pair]))[1:-1], "") != jobs.c.labels
    if since := wanted.get("since"):
        yield jobs.c.created_at >= _seconds(since, time.min)
    if until := wanted.get("until"):
        yield jobs.c.created_at <= _seconds(until, time.max)
    yield from _matching(wanted.get("search") or "")


def _matching(search: str) -> Iterator[Any]:
    if len(search) > MAX_SEARCH_LENGTH or len(words := _folded(search).split()) > MAX_SEARCH_WORDS:
        raise TooLarge(f"a search has at most {MAX_SEARCH_WORDS} words and {MAX_SEARCH_LENGTH:,} characters")
    for word in words:
        found = jobs.c.words.contains(word, autoescape=True)
        if len(word) >= MIN_ID_PREFIX:
            found |= func.lower(jobs.c.id).startswith(word, autoescape=True)
        yield found


def _folded(text: str) -> str:
    """Without letter case and accents. The databases' own folding differs, and SQLite's knows only ASCII."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())


def _seconds(moment: date, of_the_day: time) -> float:
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, of_the_day)
    return (exact if exact.tzinfo else exact.replace(tzinfo=UTC)).timestamp()
