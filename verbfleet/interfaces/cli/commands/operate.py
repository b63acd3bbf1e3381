"""An operator's commands. They reach the database, blobs and cache directly, and cover every scope."""

import json
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from verbfleet.errors import Misconfigured, NotFound, Refusal
from verbfleet.interfaces.cli.options import Json

if TYPE_CHECKING:
    from verbfleet.jobs.fleet import Fleet
    from verbfleet.settings import Settings
    from verbfleet.store.maintenance.backup import Contents

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}

app = typer.Typer()
cache_app = typer.Typer(help="Look at the step cache, or empty it.", no_args_is_help=True)
app.add_typer(cache_app, name="cache", rich_help_panel="Fleet")


@app.command(rich_help_panel="Fleet")
def status(as_json: Json = False) -> None:
    """Show the workers, each queue's depth and oldest job, and the cache's hit rate."""
    from verbfleet.interfaces.cli.overview import show_status
    from verbfleet.worker.status import fleet_status

    with _fleet() as fleet:
        found = fleet_status(fleet.store)
    if as_json:
        _print_json(found.model_dump())
    else:
        show_status(found, brokered=fleet.publisher is not None)


@app.command(rich_help_panel="Fleet")
def doctor(as_json: Json = False) -> None:
    """Check every connection and setting, and say how to mend what is wrong. Exits 1 if a check fails."""
    from verbfleet.interfaces.cli.overview import show_finding
    from verbfleet.worker.doctor import Doctor

    findings = []
    for finding in Doctor(_settings()).findings():
        findings.append(finding)
        if not as_json:
            show_finding(finding)
    healthy = all(finding.result != "fail" for finding in findings)
    if as_json:
        _print_json({"ok": healthy, "checks": [finding._asdict() for finding in findings]})
    raise typer.Exit(0 if healthy else 1)


@cache_app.command()
def stats(as_json: Json = False) -> None:
    """Show how much the cache holds."""
    from verbfleet.engine.cache.stores import open_cache
    from verbfleet.interfaces.cli.overview import show_cache

    found = open_cache(_settings()).stats()
    if as_json:
        _print_json(found._asdict())
    else:
        show_cache(found)


@cache_app.command()
def clear() -> None:
    """Empty the cache. Jobs, queues, receipts and stored files stay."""
    from verbfleet.engine.cache.stores import open_cache

    cache = open_cache(_settings())
    cache.clear()
    typer.echo(f"Cleared the cache at {cache.location}.")


@app.command(rich_help_panel="Fleet")
def gc(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Also remove jobs that ended this long ago, such as 30d or 12h."),
    ] = None,
    grace: Annotated[
        str, typer.Option(metavar="AGE", help="Keep files used this recently, whose job may be on its way.")
    ] = "1h",
    as_json: Json = False,
) -> None:
    """Remove expired cache files and, on request, old jobs with the data that only they needed."""
    from verbfleet.interfaces.cli.overview import size
    from verbfleet.store.maintenance.gc import Removed, remove_old, remove_staged_files

    age = None if older_than is None else _seconds(older_than, "--older-than")
    grace_seconds = _seconds(grace, "--grace")
    with _fleet() as fleet:
        # With another fleet's database, every blob would look unused.
        fleet.identity.require_blobs()
        files = fleet.cache.collect(time.time() - grace_seconds) + remove_staged_files(fleet.blobs)
        old = (
            Removed()
            if age is None
            else remove_old(fleet.store.database, fleet.blobs, age, grace_seconds, fleet.dispatcher.forget)
        )
    if as_json:
        _print_json({"cache_files": len(files), "cache_bytes": sum(files), **vars(old)})
        return
    typer.echo(f"Removed {len(files):,} cache files ({size(sum(files))}).")
    if age is not None:
        blobs = f"{old.blobs:,} blobs ({size(old.blob_bytes)})"
        typer.echo(f"Removed {old.jobs:,} jobs, {old.nouns:,} nouns and {blobs}.")


@app.command(rich_help_panel="Fleet")
def backup(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Copy the database, the blobs and the home folder's keys to a folder. Safe while workers run."""
    from verbfleet.store.maintenance.backup import back_up
    from verbfleet.store.maintenance.integrity import describe_lost

    with _fleet() as fleet:
        if fleet.store.database.revision() is None:
            raise Misconfigured(
                f"the database {fleet.store.database} is empty, so there is nothing to back up"
            )
        fleet.identity.require_blobs()
    contents, lost = back_up(fleet.settings, folder)
    typer.echo(f"Backed up {_contents(contents)} to {folder}.")
    if lost:
        raise NotFound(f"the backup can be restored, but lacks {describe_lost(lost)}", code="blobs_missing")


@app.command(rich_help_panel="Fleet")
def restore(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A backup's folder.")]) -> None:
    """Load a backup into an empty database, of either kind, and its blob store."""
    from verbfleet.store.maintenance import backup

    typer.echo(f"Restored {_contents(backup.restore(_settings(), folder))} from {folder}.")


def _settings() -> "Settings":
    from verbfleet.settings import load_settings

    settings = load_settings()
    if settings.url and not settings.database_url:
        raise Misconfigured(
            "this command does not go through the HTTP API; run it with the workers' settings, "
            "and without VERBFLEET_URL"
        )
    return settings


def _fleet() -> "Fleet":
    from verbfleet.jobs.fleet import Fleet

    return Fleet(_settings())


def _seconds(age: str, option: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", age)):
        raise Refusal(f"{option} takes a number and a unit (s, m, h, d or w), not {age!r}", code="usage")
    return float(found[1]) * UNITS[found[2]]


def _contents(contents: "Contents") -> str:
    keys = f", with {', '.join(contents.keys)}," if contents.keys else ""
    return f"{contents.jobs:,} jobs and {contents.blobs:,} blobs{keys}"


def _print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))
