"""Tools that follow and steer jobs, and read what they made."""

from typing import Annotated, Any

from pydantic import Field

from verbfleet.errors import TooLarge
from verbfleet.interfaces.client.charts import describe_chart, draw, without_chart
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Picture, Selects, Started, Tool, Waits
from verbfleet.interfaces.mcp.bounds import select
from verbfleet.interfaces.mcp.runs import run_in_brief
from verbfleet.schemas.base import Ref, clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job, State

MAX_PREVIEWED_BYTES = 32 << 20
_FIRST = ("id", "verb", "state", "outcome", "error", "question")


def job_view(job: Job) -> JsonObject:
    """The job without its empty fields, and what the agent can do next."""
    fields = job.to_json()
    shown = {key: fields[key] for key in (*_FIRST, *fields) if fields[key] not in (None, [], {})}
    if "." not in job.verb:  # A built-in verb's journal would only take up the agent's context.
        shown.pop("entries", None)
    if job.workflow_receipt:
        shown["workflow_receipt"] = job.workflow_receipt.signed_part()
    if "details" in shown:  # What a query names is of use only in drawing its graph.
        shown["details"] = {k: v for k, v in job.details.items() if k not in ("tables", "input_tables")}
    if job.question:
        shown["hint"] = "Call answer-question with question.id and a value that fits question.answer_schema."
    elif not job.ended:
        shown["hint"] = "The job goes on. Call wait-for-job, and do not send the request again."
    elif job.receipt:
        shown["hint"] = "preview-output reads any output, and get-receipt gives the run's receipt."
    return shown


def reply_to(job: Job) -> JsonObject:
    """What a call that sent or awaited the job says of it. Of a run that has ended, that is little."""
    if job.verb != "run-recipe" or not job.ended:
        return job_view(job)
    if job.succeeded:
        return run_in_brief(job)
    view = job_view(job)
    return {key: view[key] for key in (*_FIRST, "warnings") if key in view}


class WaitForJob(Tool, Waits):
    """Wait for a job that is queued or running to end or ask a question."""

    tool_name = "wait-for-job"

    job_id: Ref

    def call(self, transport: Transport) -> Started:
        return Started(transport.job(self.job_id), self.wait_seconds)


class GetJob(Tool, Selects):
    """A job in full, or one part of it that another result had to cut."""

    tool_name = "get-job"

    job_id: Ref

    def call(self, transport: Transport) -> JsonObject:
        view = job_view(transport.job(self.job_id))
        return {"value": select(view, self.pointer, self.offset)} if self.pointer else view


class ListJobs(Tool):
    """The newest jobs, in brief. Those in the state `waiting` with a question need an answer."""

    tool_name = "list-jobs"

    state: State | None = None
    verb: Ref | None = None
    search: Annotated[str, Field(max_length=200)] | None = None
    """Words in the job's title, sender, labels or id."""
    failed: bool | None = None
    parent_id: Ref | None = None
    """Only the children of this job."""
    limit: Annotated[int, Field(ge=1, le=40)] = 20
    cursor: Ref | None = None
    """The `next_cursor` of the page before."""

    def call(self, transport: Transport) -> JsonObject:
        page = transport.jobs(**dict(self))
        return {"jobs": [_in_brief(job) for job in page.jobs], "next_cursor": page.next_cursor}


class AnswerQuestion(Tool, Waits):
    """Answer a waiting job's question, such as with a draft of a recipe. If the job finds fault with the
    answer it asks again, with `question.diagnostics` saying what to mend.
    """

    tool_name = "answer-question"
    read_only = False

    job_id: Ref
    answer: Any
    """A JSON value, not a string of JSON, that fits the job's `question.answer_schema`."""
    question_id: Ref | None = None
    """The `id` of the question that you read. Always send it: the answer can then go to no other."""

    def call(self, transport: Transport) -> Started:
        return Started(transport.answer(self.job_id, self.answer, self.question_id), self.wait_seconds)


class CancelJob(Tool):
    """Stop a job that is queued, running or waiting, and its children."""

    tool_name = "cancel-job"
    read_only = False

    job_id: Ref

    def call(self, transport: Transport) -> JsonObject:
        return job_view(transport.cancel(self.job_id))


class PreviewOutput(Tool, Selects):
    """Read part of a finished run's output, however large it is, or see a chart as a picture. With no `name`,
    list the outputs.
    """

    tool_name = "preview-output"

    job_id: Ref
    name: Ref | None = None
    """`step.port`, or the port alone where only one step has it."""
    offset: Annotated[int, Field(ge=0)] = 0
    """Rows, or characters of a text, to skip."""
    limit: Annotated[int, Field(ge=1, le=200)] = 20
    """The most rows to show of a `dataset`, `records` or a `series`."""

    def call(self, transport: Transport) -> JsonObject | Picture:
        outputs = Outputs(transport.job(self.job_id), transport)
        keys = {"port_type", "size", "rows", "columns"}
        if self.name is None:
            shown = {name: p.model_dump(include=keys, exclude_none=True) for name, p in outputs.ports.items()}
            return {"outputs": shown}
        port = outputs.port(self.name)
        if port.port_type == "json" and not self.pointer and (chart := outputs.chart(self.name)):
            about = {"shows": describe_chart(chart), "hint": "The pointer /data/values gives its points."}
            return Picture(draw(chart, "png", scale=1), about)
        if port.port_type in ("dataset", "records", "series"):
            value = select(outputs.page(self.name, self.offset, self.limit), self.pointer, 0)
        elif port.size > MAX_PREVIEWED_BYTES:
            raise TooLarge(
                f"{self.name} has {port.size:,} bytes and no rows to page by; "
                f"save it with `verbfleet jobs {self.job_id} --out DIR`"
            )
        else:
            value = outputs.value(self.name)
            value = select(value if self.pointer else without_chart(value), self.pointer, self.offset)
        types = {"types": list(port.types.values())} if port.port_type == "dataset" else {}
        return port.model_dump(include=keys, exclude_none=True) | types | {"value": value}


class GetReceipt(Tool):
    """A finished run's receipt: the digests of its recipe, inputs and outputs, the engine, which steps were
    run or reused, and whether its signature holds. Cite `receipt_sha256` with any figure that you report;
    `verbfleet receipt export JOB_ID` gives a person a bundle to check it by.
    """

    tool_name = "get-receipt"

    job_id: Ref

    def call(self, transport: Transport) -> JsonObject:
        # The envelope repeats the receipt in base64, which is of no use in an agent's context.
        return transport.receipt(self.job_id).model_dump(mode="json", exclude={"envelope"})


def _in_brief(job: Job) -> JsonObject:
    brief = job.model_dump(
        mode="json",
        include={"id", "verb", "title", "state", "outcome", "actor", "created_at"},
        exclude_none=True,
    )
    if job.question:
        brief["question"] = clip(job.question.prompt, 200)
    if job.error:
        brief["error"] = clip(job.error.message, 200)
    return brief
