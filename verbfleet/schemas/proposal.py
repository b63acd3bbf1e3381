"""A proposed node, and its review."""

from typing import Annotated, Any, Literal

from pydantic import Field

from verbfleet.schemas.base import Document, Ref, Sha256, ToolCode
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Param, ParamType, Port, PortType, code_digest
from verbfleet.schemas.job import Request

NODE_ID = r"^[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)+$"
MAX_FINDINGS = 20

PortName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Sentence = Annotated[str, Field(min_length=1, max_length=300)]
Label = Annotated[str, Field(min_length=1, max_length=80)]
Count = Annotated[int, Field(ge=0)]
Notes = Annotated[str, Field(max_length=2000)]
Decision = Literal["accept", "revise", "reject"]


class OutputPort(Document):
    name: PortName
    port_type: PortType
    description: Sentence


class InputPort(OutputPort):
    required: bool = True


class Parameter(Document):
    name: PortName
    param_type: ParamType
    required: bool = False
    default: Any = None
    min_value: float | None = None
    max_value: float | None = None
    choices: Annotated[list[Label], Field(max_length=32)] | None = None
    description: Annotated[str, Field(max_length=300)] = ""


class NodeTest(Document):
    name: Label
    inputs: JsonObject
    params: JsonObject = Field(default_factory=dict)
    expected: JsonObject = Field(default_factory=dict)
    """The exact value of some or all output ports."""
    expected_ports: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=64)]], Field(max_length=8)
    ] = Field(default_factory=list)


class NodeDraft(Document):
    """A proposal as its author writes it."""

    node_id: Annotated[str, Field(pattern=NODE_ID, max_length=130)]
    summary: Sentence
    inputs: Annotated[list[InputPort], Field(max_length=8)]
    outputs: Annotated[list[OutputPort], Field(min_length=1, max_length=8)]
    params: Annotated[list[Parameter], Field(max_length=12)] = Field(default_factory=list)
    function_name: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
    source_code: Annotated[str, Field(min_length=1, max_length=20_000)]
    spdx_license: Literal["Apache-2.0", "BSD-3-Clause", "CC0-1.0", "MIT"]
    test_cases: Annotated[list[NodeTest], Field(min_length=2, max_length=12)]
    why_needed: Annotated[str, Field(min_length=1, max_length=1200)]
    recipes_unblocked: Annotated[list[Sentence], Field(max_length=10)] = Field(default_factory=list)

    def contract(self) -> Contract:
        return Contract(
            node_id=self.node_id,
            summary=self.summary,
            inputs=tuple(Port(**port.model_dump()) for port in self.inputs),
            outputs=tuple(Port(**port.model_dump()) for port in self.outputs),
            params=tuple(
                Param(**p.model_dump(exclude={"choices"}), choices=tuple(p.choices or ()) or None)
                for p in self.params
            ),
            function_name=self.function_name,
            code_sha256=code_digest(self.source_code),
            spdx_license=self.spdx_license,
            origin="adopted",
            source_code=self.source_code,
        )


class LocalTests(Document):
    passed: Count
    failed: Count


class NodeProposal(NodeDraft):
    """A draft, and what the fleet found out about it."""

    code_sha256: Sha256
    tool_code: ToolCode
    local_tests: LocalTests


class Finding(Document):
    finding: Annotated[str, Field(min_length=1, max_length=600)]
    severity: Literal["blocking", "minor"]


class ChecksRerun(Document):
    digest_recomputed: bool
    tests_passed: Count
    tests_failed: Count


class ReviewNotes(Document):
    subject_ref: Ref
    decision: Decision
    findings: Annotated[list[Finding], Field(max_length=MAX_FINDINGS)]
    checks_rerun: ChecksRerun
    reviewer_is_author: Literal[False]
    notes: Notes = ""


OwnFindings = Annotated[list[Finding], Field(max_length=MAX_FINDINGS // 2)]


class Verdict(Document):
    """A reviewer's decision."""

    decision: Decision
    findings: OwnFindings = Field(default_factory=list)
    notes: Notes = ""


class ProposeRequest(Request):
    need: str | JsonObject
    """What no node can do yet: text, a brief, or the pin of one."""
    recipe_candidate: str | JsonObject | None = None
    """The `compose-recipe` product that named the missing capability, or its pin."""
    draft: str | JsonObject | None = None
    """The node, or its pin. Unset, the model writes one or the job waits for one."""
    revises: str | None = None
    """The `result_pin` of a review. The job then asks with the reviewed draft, its findings and the notes."""
    max_drafts: Annotated[int, Field(ge=1, le=6)] = 4
    """How many drafts are tried before the job gives up."""


class ReviewRequest(Request):
    proposal: str | JsonObject
    """The `result_pin` of a `propose-node` job that ended in `proposal_ready`."""
    decision: Decision | None = None
    """The sender's decision. Unset, the job waits for a reviewer's."""
    findings: OwnFindings = Field(default_factory=list)
    """The sender's own findings, to go with the decision."""
    notes: Notes = ""
    """The sender's reasons, to go with the decision."""
