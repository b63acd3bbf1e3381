"""Commands that list packs, describe one, and start a new one."""

import json
from pathlib import Path
from typing import Annotated

import typer

from verbfleet.interfaces.cli.options import Json

app = typer.Typer()
pack = typer.Typer(help="Start a pack of your own verbs and nodes.", no_args_is_help=True)
app.add_typer(pack, name="pack", rich_help_panel="Catalog")


@app.command(rich_help_panel="Catalog")
def packs(
    name: Annotated[
        str | None, typer.Argument(metavar="[PACK]", help="Print this pack's reference page, in Markdown.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the packs that each worker has, and those that did not load."""
    from verbfleet.interfaces.cli.packs import reference_page, show_packs, verbs_of
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import printable

    with Session() as session:
        workers, verbs = session.transport.packs(), session.transport.verbs()
    if as_json:
        typer.echo(
            json.dumps([each.to_json() for each in (verbs_of(name, verbs) if name else workers)], indent=2)
        )
    elif name:
        typer.echo(printable(reference_page(name, verbs_of(name, verbs))))
    else:
        show_packs(workers, verbs)


@pack.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its verbs will be called NAME.VERB.")],
    folder: Annotated[Path | None, typer.Option("--dir", help="Where to write it. Unset, ./NAME.")] = None,
) -> None:
    """Write a working pack with a verb, a node and their tests."""
    import shlex

    from verbfleet.interfaces.cli.packs import write_pack

    write_pack(name, folder := folder or Path(name))
    path = shlex.quote(str(folder if folder.is_absolute() else f"./{folder}"))
    typer.echo(
        f"Wrote {path}. To try it:\n\n  pip install -e {path} pytest\n  pytest {path}\n"
        f"  verbfleet submit {name}.greet --set name=Ada"
    )
