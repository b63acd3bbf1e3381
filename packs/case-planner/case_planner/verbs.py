"""`cases.plan` and `cases.dispatch`."""

from typing import Self

from pydantic import Field, model_validator
from verbfleet import BlobRef, ConnectionFailed, Flow, Pack, Refusal, Retry

from case_planner.answers import BusinessContext
from case_planner.base import Json, Model, digest
from case_planner.cases import Case, Source
from case_planner.loading import load_file, load_paste
from case_planner.planning import Planning
from case_planner.questions import build_context
from case_planner.tools.declared import CaseSystem, Toolbox, ToolsFile
from case_planner.tools.toolbox import open_toolbox

MAX_CASES = 5000
MAX_REQUIREMENTS_CHARACTERS = 200_000
RETRY = Retry(tries=3, delay=0.3, on=ConnectionFailed)

pack = Pack("cases", version="1")


class Options(Model):
    requirements: str | None = Field(default=None, max_length=MAX_REQUIREMENTS_CHARACTERS)
    """The text of the requirements document."""
    context: BusinessContext | None = None
    """A saved `business-context.json`, in place of knowledge-build."""
    fresh: bool = False
    """Make new data, from the same answers."""
    ask_again: bool = False
    """Ask the questions again, though they have been answered."""


class Shared(Model):
    """What the cases of a batch have in common."""

    toolbox: Toolbox
    requirements: str | None
    context: BusinessContext | None
    fresh: bool
    ask_again: bool


class Assignment(Model):
    case: Case
    shared: BlobRef


class PlanRequest(Options):
    source: Source | None = None
    """Where the case is."""
    tools: ToolsFile | None = None
    """The content of the tools file."""
    assignment: Assignment | None = None
    """The dispatcher sends this, and nothing else."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.assignment or (self.source and self.tools)):
            raise ValueError("give `source` and `tools`")
        return self


class Plan(Model):
    case: str
    manifest: Json
    document: str
    """The text of `case-executable.md`."""
    answer: Json
    """The parse-case answer that it rests on."""
    context: BusinessContext | None = None


class DispatchRequest(Options):
    sources: list[Source] = Field(min_length=1, max_length=MAX_CASES)
    """Where the cases are."""
    tools: ToolsFile
    """The content of the tools file."""


class Outcome(Model):
    case: str
    job: str
    """Its result has the manifest and the document."""
    error: str | None


class Batch(Model):
    planned: int
    failed: int
    cases: list[Outcome]
    context: BusinessContext | None


@pack.verb("plan")
def plan(flow: Flow, request: PlanRequest) -> Plan:
    """Plan one test case: create the data that it needs, and bind the commands for its steps."""
    if request.assignment:
        case = _plannable(request.assignment.case)
        shared = Shared.model_validate_json(flow.read(request.assignment.shared))
    else:
        assert request.source and request.tools
        cases = flow.step("load", load, flow, [request.source], request.tools.case_system, retry=RETRY)
        if len(cases) > 1:
            raise Refusal(
                f"the source has {len(cases)} cases; send it to cases.dispatch", code="several_cases"
            )
        case = _plannable(cases[0])
        shared = _prepare(flow, request, request.tools)
    planning = Planning(flow, case, shared.toolbox, shared.context, shared.requirements)
    draft, document = planning.run(fresh=shared.fresh, ask_again=shared.ask_again)
    return Plan(
        case=case.id,
        manifest=draft.manifest(),
        document=document.text,
        answer=draft.judgment.reading.brief(),
        context=shared.context,
    )


@pack.verb("dispatch")
def dispatch(flow: Flow, request: DispatchRequest) -> Batch:
    """Plan several test cases side by side, with one business context.

    Each case is a job of its own, and one's failure spares the rest. This job shows their questions.
    """
    cases = flow.step("load", load, flow, request.sources, request.tools.case_system, retry=RETRY)
    if all(case.problem for case in cases):
        problems = [{"code": "case_unusable", "message": _problem(case)} for case in cases[:100]]
        raise Refusal(
            "; ".join(each["message"] for each in problems[:5]), code="case_unusable", diagnostics=problems
        )
    shared = _prepare(flow, request, request.tools)
    file = flow.step("share", share, flow, shared)
    requests = [{"assignment": Assignment(case=case, shared=file)} for case in cases]
    # No limit: a case that awaits an answer must not hold back the others.
    jobs = flow.map("plan", "cases.plan", requests, limit=len(cases), titles=[case.id for case in cases])
    outcomes = []
    for case, job in zip(cases, jobs, strict=True):
        outcomes.append(Outcome(case=case.id, job=job.id, error=job.error.message if job.error else None))
        if job.error:
            flow.warn("case_failed", f"{case.id}: {job.error.message.removeprefix(f'{case.id}: ')}")
    failed = sum(outcome.error is not None for outcome in outcomes)
    return Batch(planned=len(cases) - failed, failed=failed, cases=outcomes, context=shared.context)


def load(flow: Flow, sources: list[Source], system: CaseSystem | None) -> list[Case]:
    from case_planner.loading.remote import load_remote

    cases: list[Case] = []
    by_folder: dict[str, Case] = {}
    for source in sources:
        if source.source_type == "local-file" and source.file:
            found = load_file(source.file.name or "case.md", flow.read(source.file), source.encoding)
        elif source.source_type == "paste":
            found = load_paste(source.text or "", source.id)
        else:
            found = load_remote(flow, source, system)
        for case in found:
            first = by_folder.setdefault(case.id.casefold(), case)
            if first is not case and first.key == case.key:
                continue
            if first is not case:
                case.problem = (
                    f"another case, from {first.source.name or 'the paste'}, has this name; rename one"
                )
            cases.append(case)
        if len(cases) > MAX_CASES:
            raise Refusal(f"a batch has at most {MAX_CASES:,} cases; split it", code="too_large")
    return cases


def share(flow: Flow, shared: Shared) -> BlobRef:
    return flow.save(shared.model_dump_json().encode(), "shared.json")


def _prepare(flow: Flow, options: Options, tools: ToolsFile) -> Shared:
    toolbox = flow.step("tools", open_toolbox, flow, tools, retry=RETRY)
    requirements = (options.requirements or "").strip() or None
    context = options.context
    if context is None and requirements:
        key = f"context/{digest(requirements)}"
        context = None if options.ask_again else flow.step("recall context", recall_context, flow, key)
        if context is None:
            context = build_context(flow, requirements)
            flow.step("remember context", remember_context, flow, key, context)
    return Shared(
        toolbox=toolbox,
        requirements=requirements,
        context=context,
        fresh=options.fresh,
        ask_again=options.ask_again,
    )


def recall_context(flow: Flow, key: str) -> BusinessContext | None:
    return BusinessContext.model_validate(flow.store[key]) if key in flow.store else None


def remember_context(flow: Flow, key: str, context: BusinessContext) -> None:
    flow.store[key] = context


def _plannable(case: Case) -> Case:
    if case.problem:
        raise Refusal(_problem(case), code="case_unusable")
    return case


def _problem(case: Case) -> str:
    where = f" (in {case.source.name})" if case.source.name not in ("", case.id) else ""
    return f"{case.id}{where}: {case.problem}"
