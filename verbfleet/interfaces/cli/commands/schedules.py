"""`verbfleet schedule`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.options import Actor, Json

if TYPE_CHECKING:
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.schemas.schedules import Backfilled, Schedule, Tick

schedule = typer.Typer(help="Have requests sent at set times.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(schedule, name="schedule", rich_help_panel="Pipelines")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


@schedule.command()
def add(
    name: Name,
    verb: Annotated[str, typer.Argument(metavar="VERB", help="Such as run-recipe.")],
    request: Annotated[
        Path,
        typer.Argument(
            metavar="REQUEST.json", help="Its texts may hold {{ tick }}, {{ start }} and {{ end }}."
        ),
    ],
    cron: Annotated[str, typer.Option(help="Minute, hour, day, month and weekday, such as '30 2 * * *'.")],
    tz: Annotated[str, typer.Option(help="The time zone of --cron, such as Europe/Berlin.")] = "UTC",
    missed: Annotated[
        Literal["latest", "all", "skip"], typer.Option(help="Which ticks run that passed with no worker up.")
    ] = "latest",
    overlap: Annotated[
        Literal["wait", "skip", "allow"], typer.Option(help="What a tick does while the last job is open.")
    ] = "wait",
    paused: Annotated[bool, typer.Option("--paused", help="Add it paused.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a schedule of this name.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Add a schedule, and show its next ticks."""
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        if not isinstance(document := session.read(request), dict):
            raise Refusal(f"{request} must hold one object: the verb's request")
        added = session.add_schedule(
            name,
            verb,
            document,
            cron=cron,
            tz=tz,
            missed=missed,
            overlap=overlap,
            paused=paused or None,
            replace=replace,
        )
        _show(added, as_json)
        _warn_if_unserved(session)


@schedule.command("list")
def list_(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List this schedule's ticks.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many ticks.")] = 20,
    as_json: Json = False,
) -> None:
    """List the schedules, or what became of one's latest ticks."""
    from verbfleet.interfaces.cli.listing import moment, show_list
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        if name is not None:
            ticks = session.ticks(name, limit)
            show_list(
                ticks,
                {"tick": lambda tick: moment(tick.time), "state": _standing, "job": lambda tick: tick.job_id},
                f"{name} has had no tick yet.",
                as_json,
            )
            return
        found = session.schedules()
    show_list(
        found,
        {
            "name": lambda each: each.name,
            "cron": lambda each: each.cron,
            "zone": lambda each: each.tz,
            "next": lambda each: "paused" if each.paused else moment(each.next_ticks[0]),
            "last": lambda each: each.last_tick and _standing(each.last_tick),
        },
        "There are no schedules yet: verbfleet schedule add --help",
        as_json,
    )


@schedule.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a schedule, with its request."""
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import say

    with Session() as session:
        _show(found := session.transport.pipelines.schedules.get(name), as_json)
    if not as_json:
        say(f"  missed: {found.missed}, overlap: {found.overlap}, pending: {found.pending}")
        say(f"  {found.verb}", found.request)


@schedule.command()
def pause(name: Name, as_json: Json = False) -> None:
    """Send nothing more, and skip the ticks that wait for their turn."""
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        _show(session.pause_schedule(name), as_json)


@schedule.command()
def resume(name: Name, as_json: Json = False) -> None:
    """Go on from now. The ticks of the pause run only if they are backfilled."""
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        _show(session.resume_schedule(name), as_json)


@schedule.command()
def backfill(
    name: Name,
    start: Annotated[
        str, typer.Option("--from", metavar="TIME", help="A day or moment in the schedule's zone.")
    ],
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The last one, included.", show_default="now")
    ] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Also the ticks whose job succeeded.")] = False,
    as_json: Json = False,
) -> None:
    """Queue the past ticks of a range that have not succeeded."""
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        _show_queued(name, session.backfill(name, start, end, rerun=rerun), as_json)
        _warn_if_unserved(session)


@schedule.command()
def run(name: Name, as_json: Json = False) -> None:
    """Queue the latest past tick now, even if it has run."""
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        _show_queued(name, session.backfill(name, rerun=True), as_json)
        _warn_if_unserved(session)


@schedule.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Delete a schedule. Its jobs stay."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        show_one(session.remove_schedule(name), f"Removed the schedule {name}.", as_json)


def _show(found: "Schedule", as_json: bool) -> None:
    from verbfleet.interfaces.cli.listing import moment, show_one

    coming = "paused" if found.paused else f"next: {', '.join(map(moment, found.next_ticks))}"
    show_one(found, f"{found.name}: {found.description} ({found.tz})\n  {coming}", as_json)


def _show_queued(name: str, done: "Backfilled", as_json: bool) -> None:
    from verbfleet.interfaces.cli.listing import moment, show_one
    from verbfleet.interfaces.exports.wording import counted

    ends = " to ".join(dict.fromkeys(map(moment, done.queued[:1] + done.queued[-1:])))
    line = f"Queued {counted(len(done.queued), 'tick')}{ends and ': '}{ends}."
    left = f" Left alone, as succeeded or under way: {done.left:,}." if done.left else ""
    show_one(done, f"{line}{left} To follow: verbfleet schedule list {name}", as_json)


def _standing(tick: "Tick") -> str:
    return (
        f"skipped ({tick.reason})" if tick.reason else "blocked" if tick.outcome == "blocked" else tick.state
    )


def _warn_if_unserved(session: "Session") -> None:
    from verbfleet.interfaces.cli.listing import note

    if session.runs_jobs_itself or not session.transport.packs():
        note("Ticks fire while a worker or `verbfleet up` runs on this database.")
