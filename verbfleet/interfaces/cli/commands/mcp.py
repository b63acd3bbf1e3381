"""`verbfleet mcp`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command(rich_help_panel="Fleet")
def mcp(
    actor: Annotated[
        str, typer.Option("--as", metavar="NAME", help="The agent's name. Over HTTP the token decides.")
    ] = "agent",
) -> None:
    """Serve the fleet to an agent, by the Model Context Protocol on standard input and output."""
    import anyio

    from verbfleet.interfaces.client.connect import connect
    from verbfleet.interfaces.mcp.stdio import serve_stdio
    from verbfleet.jobs.logs import log_to_stderr
    from verbfleet.settings import load_settings
    from verbfleet.verbs.registry import VERBS

    settings = load_settings()
    log_to_stderr("mcp", settings.log_level)
    transport, close = connect(settings, actor)
    try:
        anyio.run(serve_stdio, transport, VERBS.values())
    finally:
        close()
