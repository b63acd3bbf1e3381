"""Commands that change which nodes a scope may use."""

import json
from typing import Annotated

import typer

from verbfleet.interfaces.cli.options import Actor, Json
from verbfleet.schemas.contract import Contract

app = typer.Typer()


@app.command(rich_help_panel="Catalog")
def adopt(
    review_pin: Annotated[
        str, typer.Argument(metavar="REVIEW_PIN", help="The result_pin of an accepting review-node job.")
    ],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Let this scope's recipes use a reviewed node."""
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        before = {node.node_id: node for node in session.transport.nodes()}
        node = session.transport.adopt(review_pin)
    _show("adopted", node, as_json)
    if (former := before.get(node.node_id, node)) != node and not as_json:
        _show("in place of the quarantined" if former.quarantined else "in place of", former, as_json)


@app.command(rich_help_panel="Catalog")
def quarantine(
    node: Annotated[str, typer.Argument(metavar="NODE", help="An adopted node's id.")],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Withdraw an adopted node: recipes that use it no longer compile."""
    from verbfleet.interfaces.cli.session import Session

    with Session(actor=actor) as session:
        _show("quarantined", session.transport.quarantine(node), as_json)


def _show(done: str, node: Contract, as_json: bool) -> None:
    from verbfleet.interfaces.cli.terminal import plain, say

    if as_json:
        typer.echo(json.dumps({**node.to_json(), "signature": node.signature}, indent=2))
    else:
        say(plain(done, "bold"), node.signature)
        say(plain(f"code {node.code_sha256}", "dim"))
