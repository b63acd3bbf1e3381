"""Products of the verbs that verify, compile, run and compare."""

from typing import Annotated, Literal

from pydantic import Field

from verbfleet.schemas.base import MAX_DIAGNOSTICS, Document, Ref, Sha256, ToolCode
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import CheckResult

StepId = Annotated[str, Field(min_length=1, max_length=64)]
StepIds = Annotated[list[StepId], Field(max_length=64)]
PortLabel = Annotated[str, Field(min_length=1, max_length=160)]
Mismatches = Annotated[list[Annotated[str, Field(min_length=1, max_length=120)]], Field(max_length=32)]
NodeCount = Annotated[int, Field(ge=0, le=200)]


class Environment(Document):
    python: Annotated[str, Field(min_length=1, max_length=40)]
    platform: Annotated[str, Field(min_length=1, max_length=120)]


class ModuleDigests(Document):
    checked: Annotated[int, Field(ge=0, le=32)]
    matched: Annotated[int, Field(ge=0, le=32)]
    mismatched: Mismatches


class NodeDigests(Document):
    checked: NodeCount
    digests_matched: NodeCount
    contracts_matched: NodeCount
    self_tests_passed: NodeCount
    mismatched: Mismatches


class Evidence(Document):
    result: CheckResult
    evidence: Annotated[str, Field(max_length=2000)]


class Target(Evidence):
    target: Annotated[str, Field(min_length=1, max_length=80)]


class VerificationReport(Document):
    tool_code: ToolCode
    code_matches: bool
    working_tree_clean: bool
    module_digests: ModuleDigests
    nodes: NodeDigests
    targets: Annotated[list[Target], Field(min_length=1, max_length=12)]
    tessera_integration: Evidence | None = None
    environment: Environment


class CompileWarning(Document):
    code: Annotated[str, Field(min_length=1, max_length=60)]
    step_id: StepId
    message: Annotated[str, Field(max_length=500)]


class CompileReport(Document):
    recipe_ref: Ref
    tool_code: ToolCode
    valid: bool
    recipe_sha256: Sha256 | None = None
    plan_sha256: Sha256 | None = None
    expected_plan_sha256: Sha256 | None = None
    plan_matches_expected: bool | None = None
    replay_identical: bool
    steps: Annotated[int, Field(ge=0, le=64)] = 0
    topological_order: StepIds = Field(default_factory=list)
    entry_inputs: Annotated[list[PortLabel], Field(max_length=32)] = Field(default_factory=list)
    terminal_outputs: Annotated[list[PortLabel], Field(max_length=64)] = Field(default_factory=list)
    warnings: Annotated[list[CompileWarning], Field(max_length=32)] = Field(default_factory=list)
    error_code: Annotated[str, Field(max_length=80)] | None = None
    diagnostics: Annotated[list[JsonObject], Field(max_length=MAX_DIAGNOSTICS)] = Field(default_factory=list)
    emitted_python_sha256: Sha256 | None = None
    emitted_python_ref: Ref | None = None
    model_calls: Literal[0]


class RunReceipt(Document):
    recipe_ref: Ref
    inputs_ref: Ref
    tool_code: ToolCode
    plan_sha256: Sha256
    input_sha256: Sha256
    output_sha256: Sha256
    receipt_sha256: Sha256
    executed_steps: StepIds
    memo_hits: StepIds
    llm_tokens_at_runtime: Literal[0]
    python_equivalence_verified: bool
    expected_output_sha256: Sha256 | None
    output_matches_expected: bool | None
    outputs_ref: Ref
    environment: Environment


class ChangedStep(Document):
    step_id: StepId
    change: Annotated[str, Field(min_length=1, max_length=300)]


class Comparison(Document):
    baseline_ref: Ref
    variant_ref: Ref
    tool_code: ToolCode
    changed_steps: Annotated[list[ChangedStep], Field(min_length=1, max_length=64)]
    shared_steps: StepIds
    variant_memo_hits: StepIds
    variant_executed: StepIds
    baseline_output_sha256: Sha256
    variant_output_sha256: Sha256
    outputs_identical: bool
    equivalence_verified: Annotated[list[bool], Field(min_length=2, max_length=2)]
    finding: Annotated[str, Field(max_length=1200)]
