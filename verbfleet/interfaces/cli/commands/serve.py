"""`verbfleet serve`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command(rich_help_panel="Fleet")
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
) -> None:
    """Serve the HTTP API and the console. With no broker, jobs run in this process."""
    from verbfleet.interfaces.api.app import create_app
    from verbfleet.interfaces.api.server import run_server
    from verbfleet.interfaces.console.app import mount_console
    from verbfleet.jobs.fleet import Fleet
    from verbfleet.settings import load_settings

    fleet = Fleet(load_settings())
    api = create_app(fleet)
    mount_console(api)
    run_server(api, fleet, host, port)
