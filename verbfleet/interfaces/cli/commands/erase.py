"""`verbfleet erase`."""

from typing import Annotated

import typer

from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.options import Json

app = typer.Typer()


@app.command(rich_help_panel="Jobs")
def erase(
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The job, with its children.")] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="NAME", help="Everything in this scope instead.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase a scope without being asked.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a job or a scope for good: from the database, the blobs, the cache and Celery's results."""
    from verbfleet.interfaces.cli.session import Session

    if (job_id is None) == (scope is None):
        raise Refusal("give either a job's id or --scope NAME", code="usage")
    if scope is not None and not yes:
        typer.confirm(f"Delete everything in the scope {scope!r} for good?", abort=True, err=True)
    with Session() if scope is None else Session(scope=scope) as session:
        gone = session.erase(job_id or "") if scope is None else session.erase_scope(scope)
    counts = f"{gone.jobs:,} jobs, {gone.nouns:,} nouns and {gone.blobs:,} blobs"
    typer.echo(gone.model_dump_json(indent=2) if as_json else f"Erased {counts}.")
