"""Commands that publish recipes, save drafts and apply a folder."""

import json
from pathlib import Path
from typing import Annotated

import typer

from verbfleet.interfaces.cli.options import Actor, Json

PANEL = "Pipelines"
draft = typer.Typer(help="Save, list, show and remove unfinished recipes.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(draft, name="draft", rich_help_panel=PANEL)

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A recipe as JSON, YAML or SQL; - is standard input.")
]
Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command(rich_help_panel=PANEL)
def publish(file: File, actor: Actor = None, as_json: Json = False) -> None:
    """Make a recipe the live version of its recipe_id, and print NAME@VERSION."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        version = session.transport.pipelines.library.publish(session.read(file))
    show_one(version, version.reference, as_json)


@app.command(rich_help_panel=PANEL)
def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="List its versions. NAME@VERSION prints that recipe."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the published recipes."""
    from verbfleet.interfaces.cli.listing import show_list
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        if name and "@" in name:
            typer.echo(json.dumps(session.recipe(name).document, indent=2))
            return
        found = session.recipes(name)
    show_list(
        found,
        {
            "recipe": lambda each: each.reference,
            "live": lambda each: "live" if each.live else "",
            "title": lambda each: each.title,
            "published": lambda each: each.published_at,
            "by": lambda each: each.published_by,
        },
        "Nothing is published yet: verbfleet publish FILE",
        as_json,
    )


@app.command(rich_help_panel=PANEL)
def rollback(
    reference: Annotated[str, typer.Argument(metavar="NAME@VERSION", help="NAME alone goes back by one.")],
    as_json: Json = False,
) -> None:
    """Make another version of a published recipe live."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        version = session.rollback(reference)
    show_one(version, f"{version.reference} is live", as_json)


@app.command(rich_help_panel=PANEL)
def unpublish(name: Name, as_json: Json = False) -> None:
    """Leave a name with no live version. NAME@VERSION still runs."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        version = session.unpublish(name)
    show_one(version, f"{name} is unpublished. To undo that: verbfleet rollback {version.reference}", as_json)


@app.command(rich_help_panel=PANEL)
def apply(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Recipes and schedules, at any depth.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the schedules that the folder lacks.")
    ] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Publish a folder's recipes and set its schedules: all of them, or none."""
    from verbfleet.interfaces.cli.listing import note
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.interfaces.cli.terminal import plain, say
    from verbfleet.interfaces.client.manifests import read_manifests
    from verbfleet.settings import load_settings

    manifests, others = read_manifests(folder, load_settings().max_request_bytes)
    for file in others:
        note(f"{file} is neither a recipe nor a schedule, and was passed over.")
    with Session(actor=actor) as session:
        changes = session.transport.pipelines.apply(manifests | {"dry_run": dry_run, "prune": prune})
    if as_json:
        typer.echo(json.dumps([change.to_json() for change in changes], indent=2))
        return
    for change in changes:
        hint = " (not in the folder; --prune removes it)" if change.action == "keep" else ""
        say(plain(f"{change.action:9}", "bold"), f"{change.kind} {change.name}{hint}")
        for line in change.diff.splitlines():
            say(plain(f"    {line}", {"+": "green", "-": "red"}.get(line[:1], "dim")))
    if dry_run:
        note("A dry run: nothing was changed.")


@draft.command()
def save(
    file: File,
    name: Annotated[str | None, typer.Option(help="Its name.", show_default="its recipe_id")] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Keep a recipe that need not compile yet. The console's Recipes page opens it."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        document = session.read(file)
        saved = session.save_draft(document if isinstance(document, dict) else file, name)
    show_one(saved, saved.name, as_json)


@draft.command("list")
def list_(as_json: Json = False) -> None:
    """List the saved drafts."""
    from verbfleet.interfaces.cli.listing import show_list
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        found = session.drafts()
    show_list(
        found,
        {
            "name": lambda each: each.name,
            "title": lambda each: each.title,
            "saved": lambda each: each.saved_at,
            "by": lambda each: each.saved_by,
        },
        "There are no saved drafts.",
        as_json,
    )


@draft.command()
def show(name: Name) -> None:
    """Print a draft's recipe as JSON."""
    from verbfleet.interfaces.cli.session import Session
    from verbfleet.schemas.published import bare_recipe, not_found

    with Session() as session:
        pins = {each.name: each.pin for each in session.drafts()}
        if name not in pins:
            raise not_found("draft", name, pins)
        typer.echo(json.dumps(bare_recipe(session.noun(pins[name])), indent=2))


@draft.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Delete a saved draft."""
    from verbfleet.interfaces.cli.listing import show_one
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        show_one(session.remove_draft(name), f"Removed the draft {name}.", as_json)
