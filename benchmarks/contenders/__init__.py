"""The same work in each tool. A tool's module has a class for each kind of work that it takes part in.

- `Queries(folder, tables)`: `write(queries)` puts them in the project, and `run()` says how many it ran.
- `Days(folder, inbox)`: `run(day)` brings the summary of the daily files up to that day.
- `Triage(folder, owners)`: `run(events, bias)` gives the report.

Only `run` is timed. Afterwards `answers()` reads the rows of each query back.
"""

from typing import Any

Answers = dict[str, list[tuple[Any, ...]]]

SUMMARY = """select service, status, count(*) as n, sum(requests) as requests, sum(amount) as amount
             from events group by service, status"""
DAILY = """select day, service, status, count(*) as n, sum(requests) as requests, sum(amount) as amount
           from {events} group by day, service, status"""
TOTAL = """select service, status, sum(n) as n, sum(requests) as requests, sum(amount) as amount
           from {daily} group by service, status"""
"""`TOTAL` over `DAILY` is `SUMMARY`, in a form that lets a tool keep each day's sums."""


class Work:
    def close(self) -> None:
        pass
