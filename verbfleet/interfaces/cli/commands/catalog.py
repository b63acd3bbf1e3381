"""Commands about the nodes and the installed code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.errors import NotFound, Refusal
from verbfleet.interfaces.cli.options import Json
from verbfleet.schemas.contract import Contract

app = typer.Typer()


@app.command(rich_help_panel="Catalog")
def nodes(
    node: Annotated[str | None, typer.Argument(metavar="[NODE]", help="Show this node in full.")] = None,
    as_json: Json = False,
) -> None:
    """List the nodes that recipes can use."""
    from verbfleet.interfaces.cli.contracts import show_catalog, show_contract

    catalog = _catalog()
    if node is not None and node not in catalog:
        from verbfleet.engine.compiler.diagnostics import closest

        meant = closest(node, catalog)
        raise NotFound(f"the catalog has no node {node!r}" + (f". Did you mean {meant!r}?" if meant else ""))
    if as_json:
        found = [{**contract.to_json(), "signature": contract.signature} for contract in catalog.values()]
        typer.echo(json.dumps(found[list(catalog).index(node)] if node else found, indent=2))
    elif node:
        show_contract(catalog[node])
    else:
        show_catalog(catalog.values())


@app.command(rich_help_panel="Catalog")
def schema(name: Annotated[str, typer.Argument(metavar="NAME", help="`recipe`, `job`, or a verb.")]) -> None:
    """Print the JSON Schema of a recipe, a job or a verb's request, for editors."""
    from verbfleet.engine.compiler.recipe_schema import recipe_schema
    from verbfleet.schemas.job import Job

    if name in ("recipe", "job"):
        found = recipe_schema(_catalog()) if name == "recipe" else Job.model_json_schema()
    else:
        from verbfleet.verbs.registry import VERBS

        known = {name: VERBS[name].request.model_json_schema()} if name in VERBS else _request_schemas()
        if name not in known:
            raise Refusal(f"there is no schema {name!r}; try recipe, job, {', '.join(known)}", code="usage")
        found = known[name]
    typer.echo(json.dumps(found, indent=2))


@app.command(rich_help_panel="Catalog")
def verify(as_json: Json = False) -> None:
    """Check the installed code against its pins, and run its self-tests."""
    from verbfleet.interfaces.cli.session import Session, finish

    with Session() as session:
        job = session.perform("verify-tools", {})
    finish(job, as_json)


def _request_schemas() -> dict[str, dict[str, Any]]:
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        return {verb.name: verb.request_schema for verb in session.transport.verbs()}


def _catalog() -> Mapping[str, Contract]:
    """Asks the fleet only where it may have further nodes, since connecting takes longer than the rest."""
    from importlib.metadata import entry_points

    from verbfleet.store.database.adoption_check import may_have_adopted_nodes

    remote = os.environ.get("VERBFLEET_URL") or os.environ.get("VERBFLEET_DATABASE_URL")
    has_packs = bool(entry_points(group="verbfleet.packs"))
    if not (
        remote or has_packs or may_have_adopted_nodes(Path(os.environ.get("VERBFLEET_HOME") or ".verbfleet"))
    ):
        return builtin_catalog()
    from verbfleet.interfaces.cli.session import Session

    with Session() as session:
        return {contract.node_id: contract for contract in session.transport.nodes()}
