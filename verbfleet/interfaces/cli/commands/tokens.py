"""`verbfleet token`. It works on the database itself, never through the HTTP API."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.options import Json

if TYPE_CHECKING:
    from verbfleet.store.database.tokens import Tokens

token = typer.Typer(help="Create, list and revoke the HTTP API's bearer tokens.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(token, name="token", rich_help_panel="Fleet")

OnlyScope = Annotated[str | None, typer.Option(help="Only tokens of this scope.")]


@token.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. Their jobs carry this name.")],
    scope: Annotated[str, typer.Option(help="The only scope that it can see.")] = "default",
    role: Annotated[
        Literal["submit", "review", "owner"],
        typer.Option(help="review also decides reviews; owner also adopts nodes and erases data."),
    ] = "submit",
    queue: Annotated[
        list[str] | None,
        typer.Option(
            help="A queue that it may use. Repeat it for more; the first is its default.", show_default="any"
        ),
    ] = None,
) -> None:
    """Print a new token, once. From the first one on, the API always asks for a token."""
    with _tokens() as tokens:
        typer.echo(tokens.create(name, scope, role, queue or ()))


@token.command("list")
def list_(scope: OnlyScope = None, as_json: Json = False) -> None:
    """List the tokens, without their secrets."""
    from verbfleet.interfaces.cli.terminal import out, table

    with _tokens() as tokens:
        found = tokens.all(scope)
    if as_json:
        typer.echo(json.dumps([token.to_json() for token in found], indent=2))
        return
    rows = [
        [
            t.id,
            t.name,
            t.scope,
            t.role,
            ", ".join(t.queues or ["any"]),
            f"{t.created_at:%Y-%m-%d}",
            "revoked" if t.revoked_at else "active",
        ]
        for t in found
    ]
    out.print(table(["id", "name", "scope", "role", "queues", "created", "state"], rows))


@token.command()
def revoke(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A token's id, or a name for all that have it.")
    ],
    scope: OnlyScope = None,
) -> None:
    """Refuse a token from now on."""
    from verbfleet.interfaces.cli.terminal import say

    with _tokens() as tokens:
        revoked = tokens.revoke(name, scope)
    for token in revoked:
        say(f"Revoked {token.id} of {token.name} in scope {token.scope}.")
    if not revoked:
        say("It was revoked already.")


@contextmanager
def _tokens() -> Iterator["Tokens"]:
    from verbfleet.settings import load_settings
    from verbfleet.store.database.connection import Database
    from verbfleet.store.database.tokens import Tokens

    settings = load_settings()
    if settings.url and not (settings.database_url or (settings.home / "verbfleet.db").exists()):
        raise Refusal(
            f"tokens are kept in the server's database, and {settings.home} holds none; "
            "run this where `verbfleet serve` runs, or set VERBFLEET_DATABASE_URL",
            code="usage",
        )
    with closing(Database(settings)) as database:
        yield Tokens(database)
