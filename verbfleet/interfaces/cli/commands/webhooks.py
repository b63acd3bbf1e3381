"""`verbfleet webhook`."""

import time
from typing import Annotated

import typer

from verbfleet.errors import Unavailable
from verbfleet.interfaces.cli.options import Actor, Json

TEST_SECONDS = 15

webhook = typer.Typer(help="Have an address told when a job ends or asks.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(webhook, name="webhook", rich_help_panel="Pipelines")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The webhook's name.")]


@webhook.command()
def add(
    name: Name,
    url: Annotated[
        str, typer.Argument(metavar="URL", help="HTTPS, unless VERBFLEET_ALLOWED_HOSTS has the host.")
    ],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Add a webhook, and print its secret, once."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        added = session.add_webhook(name, url)
    show_one(added, added.secret, as_json)


@webhook.command("list")
def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="List this webhook's deliveries.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many deliveries.")] = 20,
    as_json: Json = False,
) -> None:
    """List the webhooks, or one's latest deliveries."""
    from verbfleet.interfaces.cli.listing import show_list
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        if name is not None:
            deliveries = session.deliveries(name, limit)
            show_list(
                deliveries,
                {
                    "time": lambda each: each.created_at,
                    "event": lambda each: each.type,
                    "job": lambda each: each.job_id and each.job_id[:8],
                    "state": lambda each: each.state,
                    "tries": lambda each: each.tries,
                    "error": lambda each: each.error,
                },
                f"{name} has had no event yet.",
                as_json,
            )
            return
        found = session.webhooks()
    show_list(
        found,
        {
            "name": lambda each: each.name,
            "url": lambda each: each.url,
            "pending": lambda each: each.pending,
            "failed": lambda each: each.failed,
            "last": lambda each: (
                each.last_delivery and (each.last_delivery.error or each.last_delivery.state)
            ),
        },
        "There are no webhooks yet: verbfleet webhook add NAME URL",
        as_json,
    )


@webhook.command()
def test(name: Name, as_json: Json = False) -> None:
    """Have a worker send a test event, and say how its first try went."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        sent, deadline = session.test_webhook(name), time.monotonic() + TEST_SECONDS
        while sent.state == "pending" and not sent.error:
            if time.monotonic() > deadline:
                raise Unavailable("no worker has sent it yet; it goes out once one, or `verbfleet up`, runs")
            time.sleep(0.25)
            sent = next((each for each in session.deliveries(name, 100) if each.id == sent.id), sent)
    show_one(sent, f"Not delivered: {sent.error}" if sent.error else "Delivered.", as_json)
    raise typer.Exit(1 if sent.error else 0)


@webhook.command()
def resend(name: Name, as_json: Json = False) -> None:
    """Try again, now, every delivery that has failed so far."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        found = session.resend_to_webhook(name)
    show_one(found, f"Pending now: {found.pending:,}.", as_json)


@webhook.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Delete a webhook, and whatever it is still owed."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        show_one(session.remove_webhook(name), f"Removed the webhook {name}.", as_json)
