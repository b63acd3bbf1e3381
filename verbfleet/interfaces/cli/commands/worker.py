"""`verbfleet worker` and `verbfleet migrate`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command(rich_help_panel="Fleet")
def worker(
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Jobs run at once.", show_default="one per core")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="What jobs and logs call this worker.", show_default="HOST-PID")
    ] = None,
    queue: Annotated[
        list[str] | None, typer.Option(help="A queue to serve. Repeat it for more.", show_default="verbfleet")
    ] = None,
) -> None:
    """Run jobs from the broker until stopped."""
    from verbfleet.jobs.fleet import Fleet
    from verbfleet.settings import load_settings
    from verbfleet.worker.main import Worker

    raise typer.Exit(
        Worker(Fleet(load_settings()), name=name, concurrency=concurrency, queues=queue or ()).run()
    )


@app.command(rich_help_panel="Fleet")
def migrate() -> None:
    """Create the database's tables, or bring them up to this release. Safe while workers run."""
    from verbfleet.settings import load_settings
    from verbfleet.store.database.connection import Database

    database = Database(load_settings())
    try:
        before, after = database.migrate(), database.revision()
    finally:
        database.close()
    done = (
        "is up to date at" if before == after else f"went from {f'schema {before}' if before else 'empty'} to"
    )
    typer.echo(f"The database {database} {done} schema {after}.")
