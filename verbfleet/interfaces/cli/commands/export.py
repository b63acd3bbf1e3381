"""The command that exports a run."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from verbfleet.errors import Refusal

MAX_CASE_BYTES = 32 << 20

app = typer.Typer()


@app.command(rich_help_panel="Jobs")
def export(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A run's id. For html, also a case_data file.")],
    export_format: Annotated[
        Literal["procedure", "html", "runbook"],
        typer.Option("--format", help="Procedure DSL case_data, a page of its table, or Markdown."),
    ],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
) -> None:
    """Write a run out for another tool or another reader."""
    is_file = job.lower().endswith(".json") or "/" in job or (len(job) < 256 and Path(job).is_file())
    text = _from_file(Path(job), export_format) if is_file else _from_job(job, export_format)
    if out is None:
        sys.stdout.buffer.write(text.encode())
        return
    try:
        out.write_bytes(text.encode())
    except OSError as error:
        raise Refusal(f"cannot write to {out}: {error.strerror}", code="file_unwritable") from None


def _from_file(path: Path, export_format: str) -> str:
    from verbfleet.interfaces.exports.html import case_page
    from verbfleet.schemas.documents import read_document

    if export_format != "html":
        raise Refusal(f"only html is made from a file; {export_format} needs a run's id", code="usage")
    return case_page(read_document(path, MAX_CASE_BYTES), f"the case data in {path}")


def _from_job(job_id: str, export_format: str) -> str:
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.exports.formats import FORMATS
    from verbfleet.interfaces.exports.run import RunRecord

    with Session() as session:
        return FORMATS[export_format].render(RunRecord(session.job(job_id), session.transport))
