"""A run's terminal outputs: whole, one by one, or a page of rows."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from verbfleet.errors import Refusal
from verbfleet.interfaces.api.dependencies import Parameters, Service
from verbfleet.interfaces.api.openapi import content
from verbfleet.interfaces.api.replies import download, written_by
from verbfleet.interfaces.api.routes.jobs import TheJob
from verbfleet.interfaces.client.outputs import TABLES, Outputs, RecordsFormat
from verbfleet.schemas.job import Report

router = APIRouter(prefix="/v1/jobs/{job_id}/outputs", tags=["outputs"])

MAX_ROWS = 10_000
MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "plain-csv": "text/csv",
    "jsonl": "application/jsonl",
    "text": "text/plain",
    "svg": "image/svg+xml",
    "png": "image/png",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
FILES: dict[str, Any] = {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}


class Form(Parameters):
    format: Literal["json", "csv", "plain-csv", "jsonl", "parquet", "xlsx", "text", "svg", "png"] = "json"
    """`text` is for text and artifacts, `svg` and `png` for charts, and the others for records and datasets.
    A dataset's `json` is its manifest."""


class Window(Parameters):
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=1, le=MAX_ROWS)] = 100


class RowPage(Report):
    rows: list[Any]
    total: int
    columns: list[str] | None
    """For records and datasets, in their order."""
    types: list[str] | None = Field(default=None, exclude_if=lambda value: value is None)
    """A dataset's, by column."""


def _outputs(job: TheJob, service: Service) -> Outputs:
    return Outputs(job, service)


TheOutputs = Annotated[Outputs, Depends(_outputs)]


@router.get("", responses={200: content({"type": "object"})})
def download_outputs(outputs: TheOutputs) -> Response:
    """Canonical JSON by step and port. Its SHA-256 is the receipt's `output_sha256`."""
    return download(outputs.json(), "outputs.json", MEDIA_TYPES["json"])


@router.get("/{name}", responses={200: FILES})
def download_output(name: str, outputs: TheOutputs, query: Annotated[Form, Query()]) -> Response:
    """`name` is `step.port`, or a port's name where only one step has it."""
    form = query.format
    if form == "json":
        return download(outputs.json(name), f"{name}.json", MEDIA_TYPES[form])
    if form == "svg" or form == "png":
        return download(iter([outputs.picture(name, form)]), f"{name}.{form}", MEDIA_TYPES[form])
    _require_type(outputs, name, ("text", "artifact") if form == "text" else TABLES, f"the format {form}")
    records_format: RecordsFormat = "csv" if form == "text" else form
    file_name = outputs.file_name(name, records_format)
    if form == "parquet" and outputs.port(name).port_type == "dataset":
        return download(outputs.parquet(name), file_name, MEDIA_TYPES[form])
    chunks = written_by(lambda path: outputs.write(name, path, records_format))
    return download(chunks, file_name, MEDIA_TYPES[form])


@router.get("/{name}/rows")
def read_rows(name: str, outputs: TheOutputs, query: Annotated[Window, Query()]) -> RowPage:
    """A page of a `dataset`, `records` or `series` output. Little more than that page is read."""
    _require_type(outputs, name, (*TABLES, "series"), "paging")
    port = outputs.port(name)
    rows = outputs.page(name, query.offset, query.limit)
    types = list(port.types.values()) if port.port_type == "dataset" else None
    return RowPage(rows=rows, total=port.rows or 0, columns=port.columns, types=types)


def _require_type(outputs: Outputs, name: str, port_types: tuple[str, ...], what: str) -> None:
    if (found := outputs.port(name).port_type) not in port_types:
        raise Refusal(f"{what} is for {' and '.join(port_types)} outputs, and {name} is {found}")
