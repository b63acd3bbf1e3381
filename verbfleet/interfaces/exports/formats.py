"""The formats that a run can be exported in."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from verbfleet.interfaces.exports.html import case_page
from verbfleet.interfaces.exports.procedure import case_data
from verbfleet.interfaces.exports.run import RunRecord
from verbfleet.interfaces.exports.runbook import runbook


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
