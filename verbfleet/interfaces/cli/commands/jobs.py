"""Commands that submit, list and steer jobs."""

import json
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, Literal

import typer

from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.options import Actor, JobArgument, Json, OutFolder, OutFormat

app = typer.Typer()

Wait = Annotated[bool, typer.Option("--wait", help="Stay until the job ends or asks a question.")]
State = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]


@app.command(rich_help_panel="Jobs")
def submit(
    verb: Annotated[str, typer.Argument(metavar="VERB", help="Such as run-recipe, or a pack's shop.refund.")],
    request: Annotated[
        Path | None, typer.Argument(metavar="[REQUEST.json]", help="JSON or YAML; - is standard input.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Set a field of the request, read by its type."),
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", metavar="FIELD=PATH", help="Upload a file as a field.")
    ] = None,
    wait: Wait = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Send a request to any verb."""
    from verbfleet.interfaces.cli.packs import fields_of
    from verbfleet.interfaces.cli.session import Session, finish

    with Session(actor=actor) as session:
        document = {} if request is None else session.read(request)
        if not isinstance(document, dict):
            raise Refusal(f"{request} must hold one object: the verb's request fields")
        job = session.submit(verb, document | fields_of(session, verb, fields or [], files or []))
        if wait or session.runs_jobs_itself:
            job = session.follow(job)
    finish(job, as_json)


@app.command(rich_help_panel="Jobs")
def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this job in full.")] = None,
    search: Annotated[
        str | None,
        typer.Option("--search", "-s", metavar="WORDS", help="In the title, verb, sender, labels or id."),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only jobs that this actor sent.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Sent from this day or time on, such as 2026-03-01.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Sent up to this day or time.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only jobs that failed or were blocked.")] = False,
    state: Annotated[State | None, typer.Option(help="Only jobs in this state.")] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Short for --state waiting.")] = False,
    verb: Annotated[str | None, typer.Option(help="Only jobs of this verb.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="ID", help="Only this job's children.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only jobs with this label.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    wait: Wait = False,
    out: OutFolder = None,
    records_format: OutFormat = None,
    as_json: Json = False,
) -> None:
    """List the newest jobs, or show one."""
    from verbfleet.interfaces.cli.render import show_jobs
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        if job_id is not None:
            job = session.follow(session.job(job_id)) if wait else session.job(job_id)
            session.save(job, out, records_format)
            finish(job, as_json)
        if not all("=" in pair for pair in label or ()):
            raise Refusal("--label takes NAME=VALUE", code="usage")
        labels = dict(pair.split("=", 1) for pair in label or ())
        found = session.jobs(
            state="waiting" if waiting else state,
            verb=verb,
            parent_id=parent,
            limit=limit,
            labels=labels,
            search=search,
            actor=by,
            failed=failed or None,
            since=_local("--since", since, time.min),
            until=_local("--until", until, time.max),
        )
    if as_json:
        typer.echo(json.dumps([job.to_json() for job in found], indent=2))
    else:
        show_jobs(found)


def _local(option: str, text: str | None, of_the_day: time) -> datetime | None:
    """In this machine's time zone, as the list's times are."""
    from verbfleet.schemas.job import read_moment

    try:
        moment = read_moment(text)
        if moment is None:
            return None
        return (moment if isinstance(moment, datetime) else datetime.combine(moment, of_the_day)).astimezone()
    except (ValueError, OverflowError):
        raise Refusal(f"{option} takes a date such as 2026-03-01 or 2026-03-01T09:30", code="usage") from None


@app.command(rich_help_panel="Jobs")
def answer(
    job_id: JobArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON or YAML; - is standard input.")],
    question: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The question that is meant. Then the answer can go to no other."),
    ] = None,
    wait: Wait = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Answer a waiting job's question."""
    from verbfleet.interfaces.cli.session import Session, finish

    with Session(actor=actor) as session:
        job = session.answer(job_id, session.read(file), question_id=question)
        if wait or session.runs_jobs_itself:
            job = session.follow(job)
    finish(job, as_json)


@app.command(rich_help_panel="Jobs")
def cancel(job_id: JobArgument, as_json: Json = False) -> None:
    """Stop a job that is queued, running or waiting, and its children."""
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        job = session.cancel(job_id)
    finish(job, as_json)


@app.command(rich_help_panel="Jobs")
def retry(job_id: JobArgument, wait: Wait = False, actor: Actor = None, as_json: Json = False) -> None:
    """Send a failed or cancelled job's request again. A workflow goes on from its journal."""
    from verbfleet.interfaces.cli.session import Session, finish

    with Session(actor=actor) as session:
        job = session.retry(job_id)
        if wait or session.runs_jobs_itself:
            job = session.follow(job)
    finish(job, as_json)
