"""Commands that export, verify, replay and find receipts."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from verbfleet.errors import NotFound, Refusal
from verbfleet.interfaces.cli.options import JobArgument, Json

app = typer.Typer()
receipt = typer.Typer(help="Export, verify, replay and find signed receipts.", no_args_is_help=True)
app.add_typer(receipt, name="receipt", rich_help_panel="Jobs")

BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file that `receipt export` wrote.")]
KeyFiles = Annotated[
    list[Path] | None,
    typer.Option("--key", metavar="PUBLIC.pem", help="Keys that you trust, as `receipt key` prints them."),
]


@receipt.command()
def export(
    job_id: JobArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Unset, receipt-ID.tar here.")
    ] = None,
    side: Annotated[
        Literal["baseline", "variant"] | None, typer.Option(help="Which run of a comparison.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's signed receipt, recipe, inputs and outputs to one file."""
    from verbfleet.interfaces.cli.render_receipts import show_export
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.client.receipts import export_bundle

    path = out or Path(f"receipt-{job_id}{f'-{side}' if side else ''}.tar")
    with Session() as session:
        contents = export_bundle(session.transport, job_id, path, side)
    if as_json:
        _print_json({"path": str(path), **contents.to_json()})
    else:
        show_export(path, contents)


@receipt.command()
def verify(bundle: BundleArgument, keys: KeyFiles = None, as_json: Json = False) -> None:
    """Check a bundle's signature and every byte of it, offline."""
    from verbfleet.interfaces.cli.render_receipts import show_verified
    from verbfleet.interfaces.client.receipts import verify_bundle
    from verbfleet.schemas.job import JobError

    if not keys:
        message = "give --key with the signer's public key; they print it with `verbfleet receipt key`"
        raise Refusal(message, code="usage")
    try:
        contents = verify_bundle(bundle, keys)
    except Refusal as refusal:
        if as_json:
            _print_json({"verified": False, "error": JobError.of(refusal).to_json()})
        raise
    if as_json:
        _print_json({"verified": True, **contents.to_json()})
    else:
        show_verified(contents)


@receipt.command()
def replay(bundle: BundleArgument, keys: KeyFiles = None, as_json: Json = False) -> None:
    """Run a bundle again here, with no cache. Exits 0 only if the outputs are the same."""
    from verbfleet.interfaces.cli.render_receipts import show_replay
    from verbfleet.interfaces.client.replay import replay_bundle

    found = replay_bundle(bundle, keys or ())
    if as_json:
        _print_json(found.to_json())
    else:
        show_replay(found)
    raise typer.Exit(0 if found.same else 1)


@receipt.command()
def find(
    digest: Annotated[str, typer.Argument(metavar="DIGEST", help="A SHA-256, with or without sha256:.")],
    by: Annotated[
        Literal["recipe", "plan", "input", "output", "receipt"] | None,
        typer.Option(help="What it is the digest of. Unset, any of these."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the newest receipts that have a digest. Exits 1 if there are none."""
    from verbfleet.interfaces.cli.render_receipts import show_receipts
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        found = session.transport.receipts(digest, by=by, limit=limit)
    if as_json:
        _print_json([signed.to_json() for signed in found])
    else:
        show_receipts(found)
    raise typer.Exit(0 if found else 1)


@receipt.command()
def key(as_json: Json = False) -> None:
    """Print every public key of the fleet in PEM, newest first."""
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        keys = session.transport.public_keys()
    if not keys:
        raise NotFound("this fleet has no key yet; it gets one with its first run", code="no_key")
    if as_json:
        _print_json([record.to_json() for record in keys])
    else:
        typer.echo("".join(record.pem for record in keys), nl=False)


@receipt.command()
def rotate() -> None:
    """Sign with a new key from now on, and print its public key. Old receipts still verify."""
    from contextlib import closing

    from verbfleet.receipts.keyring import rotate as rotate_key
    from verbfleet.settings import load_settings
    from verbfleet.store.database.connection import Database

    settings = load_settings()
    if settings.url:
        raise Refusal("the key is the workers' own, so rotate it there, with VERBFLEET_URL unset")
    with closing(Database(settings)) as database:
        typer.echo(rotate_key(settings, database).pem, nl=False)


def _print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2))
