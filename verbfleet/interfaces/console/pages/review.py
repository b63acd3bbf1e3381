"""A proposed node: its source, tests and findings, before and after somebody decides."""

import difflib
import json
import unicodedata
from typing import Any

from verbfleet.interfaces.console.visit import Visit
from verbfleet.schemas.job import Job
from verbfleet.schemas.proposal import NodeProposal

UNSEEN = ("Cc", "Cf", "Zl", "Zp")


def review_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    known = job.question.context if job.question else job.result and job.details | job.result
    if not known:
        return None
    view = _node(visit, known.get("proposal_ref") or known["subject_ref"])
    former = (known.get("supersedes") or {}).get("source_code")
    diff = (
        difflib.unified_diff(_lines(former), view["source"], "adopted", "proposed", lineterm="")
        if former
        else ()
    )
    return view | {"review": known, "diff": list(diff)}


def proposal_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    if not (job.succeeded and job.result and job.result_pin):
        return None
    return _node(visit, job.result_pin) | {"review": None, "diff": []}


def _node(visit: Visit, pin: str) -> dict[str, Any]:
    proposal = NodeProposal.model_validate(json.loads(visit.service.noun(pin)))
    in_use = visit.catalog.get(proposal.node_id)
    return {
        "proposal": proposal,
        "contract": proposal.contract(),
        "source": _lines(proposal.source_code),
        "adopted": in_use if in_use and in_use.code_sha256 == proposal.code_sha256 else None,
    }


def _lines(source: str) -> list[str]:
    """Characters that hide or reorder text are spelled out: a reviewer must see what will run."""
    return [
        "".join(f"⟦U+{ord(c):04X}⟧" if c != "\t" and unicodedata.category(c) in UNSEEN else c for c in line)
        for line in source.replace("\r\n", "\n").rstrip("\n").split("\n")
    ]
