"""`verbfleet connection`."""

import json
from typing import Annotated

import typer

from verbfleet.interfaces.cli.options import Actor, Json

connection = typer.Typer(help="Name the databases, buckets and folders that runs use.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(connection, name="connection", rich_help_panel="Recipes")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What requests call it.")]


@connection.command()
def add(
    name: Name,
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL",
            help="postgresql://user@host/database, sqlite:///file, s3://bucket/prefix, https://host/path, "
            "or a folder.",
        ),
    ],
    password_env: Annotated[
        str | None,
        typer.Option(metavar="VARIABLE", help="The workers' variable with the password, key or token."),
    ] = None,
    header: Annotated[
        str | None, typer.Option(metavar="NAME", help="The HTTP header for that secret, such as X-Api-Key.")
    ] = None,
    writable: Annotated[
        bool, typer.Option("--writable", help="Let runs and packs write through it.")
    ] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Add a connection to this scope, or replace the one of that name."""
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import say

    with Session(actor=actor) as session:
        known = {each.name for each in session.connections()}
        added = session.add_connection(name, url, password_env=password_env, header=header, writable=writable)
    if as_json:
        typer.echo(added.model_dump_json(indent=2))
    else:
        say(f"{'Replaced' if name in known else 'Added'} {name}: {added.url} ({_access(writable)})")


@connection.command("list")
def list_(as_json: Json = False) -> None:
    """List this scope's connections."""
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import out, say, table

    with Session() as session:
        found = session.connections()
    if as_json:
        typer.echo(json.dumps([each.to_json() for each in found], indent=2))
    elif found:
        rows = [[each.name, each.kind, each.url, _access(each.writable), each.password_env] for each in found]
        out.print(table(["name", "kind", "url", "access", "secret in"], rows))
    else:
        say("This scope has no connections. Add one with: verbfleet connection add NAME URL")


@connection.command()
def remove(name: Name) -> None:
    """Forget a connection. What it leads to is not touched."""
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import say

    with Session() as session:
        say(f"Removed {session.remove_connection(name).name}.")


def _access(writable: bool) -> str:
    return "writable" if writable else "read-only"
