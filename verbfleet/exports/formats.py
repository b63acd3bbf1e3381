"""The formats that a run can be exported in."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from verbfleet.exports.html import case_page
from verbfleet.exports.procedure import case_data
from verbfleet.exports.run import RunRecord
from verbfleet.exports.runbook import runbook


@dataclass(frozen=True)
class Format:
    suffix: str
    media_type: str
    render: Callable[[RunRecord], str]


FORMATS = {
    "procedure": Format(
        "json",
        "application/json",
        lambda run: json.dumps(case_data(run), indent=2, ensure_ascii=False) + "\n",
    ),
    "html": Format("html", "text/html", lambda run: case_page(case_data(run))),
    "runbook": Format("md", "text/markdown", runbook),
}
