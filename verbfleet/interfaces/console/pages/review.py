"""A proposed node: its source, tests and findings, before and after somebody decides."""

import difflib
import json
import unicodedata
from datetime import UTC, datetime
from typing import Any

from verbfleet.interfaces.console.sending import last_sent
from verbfleet.interfaces.console.visit import Visit
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Job
from verbfleet.schemas.proposal import NodeProposal

UNSEEN = ("Cc", "Cf", "Zl", "Zp")
REVIEW_AGAIN = "review again"


def review_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    known = job.question.context if job.question else job.result and job.details | job.result
    if not known:
        return None
    accepted = job.succeeded and known.get("decision") == "accept"
    view = _node(
        visit, known.get("proposal_ref") or known["subject_ref"], job.result_pin if accepted else None
    )
    return view | {"review": known, "later_review": last_sent(visit, job.id, REVIEW_AGAIN)}


def proposal_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    if not (job.succeeded and job.result and job.result_pin):
        return None
    return _node(visit, job.result_pin, None) | {"review": None}


def proposal_at(visit: Visit, pin: str) -> NodeProposal:
    return NodeProposal.model_validate(json.loads(visit.service.noun(pin)))


def _node(visit: Visit, pin: str, review_pin: str | None) -> dict[str, Any]:
    """It is compared with the catalog as it stands now, which may not be as it stood at the review."""
    proposal = proposal_at(visit, pin)
    contract, source = proposal.contract(), _lines(proposal.source_code)
    standing = visit.reviews.standing(contract, review_pin)
    live = standing.live.contract if standing.live else contract
    return {
        "proposal": proposal,
        "contract": contract,
        "source": source,
        "standing": standing,
        "live_since": standing.live and datetime.fromtimestamp(standing.live.created_at, UTC),
        "contract_diff": _diff(_promises(live), _promises(contract)),
        "diff": _diff(_lines(live.source_code or ""), source),
    }


def _diff(old: list[str], new: list[str]) -> list[str]:
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]


def _promises(node: Contract) -> list[str]:
    """All of a node but its source, a line for each part."""
    lines = [f"summary: {node.summary}", f"function: {node.function_name}", f"licence: {node.spdx_license}"]
    for kind, ports in (("input", node.inputs), ("output", node.outputs)):
        lines += [
            f"{kind} {p.name}: {p.port_type}{'' if p.required else '?'}  {p.description}" for p in ports
        ]
    for param in node.params:
        default = "" if param.required else f" = {json.dumps(param.default)}"
        lines.append(
            f"parameter {param.name}: {param.param_type}{default}  {param.description} {param.allowed}"
        )
    return _lines("\n".join(lines))


def _lines(source: str) -> list[str]:
    """Characters that hide or reorder text are spelled out: a reviewer must see what will run."""
    return [
        "".join(f"⟦U+{ord(c):04X}⟧" if c != "\t" and unicodedata.category(c) in UNSEEN else c for c in line)
        for line in source.replace("\r\n", "\n").rstrip("\n").split("\n")
    ]
