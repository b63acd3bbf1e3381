"""`verbfleet up`, `demo` and `flower`."""

import os
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

app = typer.Typer()


def _port(what: str, usual: int) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        min=0, max=65535, metavar="N", help=f"{what}'s port.", show_default=f"{usual} if free"
    )
    return option


@app.command(rich_help_panel="Fleet")
def up(
    workers: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Worker processes.")] = 2,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Jobs that each runs at once.", show_default="cores / workers"),
    ] = None,
    queue: Annotated[
        list[str] | None, typer.Option(help="A queue to serve. Repeat it for more.", show_default="verbfleet")
    ] = None,
    port: Annotated[int | None, _port("The broker", 6399)] = None,
    flower_port: Annotated[int | None, _port("Flower", 5555)] = None,
    api_port: Annotated[int | None, _port("The HTTP API", 8000)] = None,
) -> None:
    """Start a broker, workers, Flower, the HTTP API and the console on this machine, until Ctrl-C."""
    from verbfleet.broker.connection import address
    from verbfleet.interfaces.cli.terminal import err, plain, say
    from verbfleet.settings import load_settings
    from verbfleet.worker.local import API_PORT, FLOWER_PORT, LOOPBACK, LocalFleet, choose_port

    settings = load_settings()
    slots = concurrency or max((os.cpu_count() or 1) // workers, 1)
    names = [f"worker-{number}" for number in range(1, workers + 1)]
    with _until_signalled(status=0), LocalFleet(settings) as fleet:
        with err.status("Starting the fleet"):
            kind = fleet.start_broker(port)
            flower_port, api_port = choose_port(flower_port, FLOWER_PORT), choose_port(api_port, API_PORT)
            flower_url = os.environ["VERBFLEET_FLOWER_URL"] = f"http://{LOOPBACK}:{flower_port}"
            services = [fleet.worker(name, slots, queue or ()) for name in names]
            services += [fleet.server("serve", api_port), fleet.server("flower", flower_port)]
            fleet.processes.start(services)

        say(plain("broker ", "dim"), address(fleet.broker_url), f"({kind})")
        say(plain("workers", "dim"), ", ".join(names), f"(concurrency {slots})")
        say(plain("Flower ", "dim"), flower_url)
        say(plain("API    ", "dim"), f"http://{LOOPBACK}:{api_port}")
        say(plain("console", "dim"), f"http://{LOOPBACK}:{api_port}/console/")
        say(plain("logs   ", "dim"), str(fleet.logs))
        say("\nTo use this fleet from another shell:\n")
        say(f"  export VERBFLEET_HOME={shlex.quote(str(fleet.home))}")
        # The credentials of a broker that somebody else runs are not this command's to print.
        if kind != "already running" or address(fleet.broker_url) == fleet.broker_url:
            say(f"  export VERBFLEET_BROKER_URL={shlex.quote(fleet.broker_url)}")
        say("  verbfleet run tabular-anomaly-triage\n")
        say(plain("The fleet is up.", "bold green"), "Ctrl-C stops it.")
        while True:
            time.sleep(0.5)
            for name in fleet.processes.restart_ended():
                say(f"{name} ended, and was started again.", console=err)


@app.command(rich_help_panel="Fleet")
def demo() -> None:
    """Run the bundled recipes on a temporary fleet of two workers, and watch them share steps."""
    from verbfleet.interfaces.cli.demo import run_demo

    with _until_signalled(status=130):
        run_demo()


@app.command(rich_help_panel="Fleet")
def flower(
    host: Annotated[str, typer.Option(help="Beyond loopback, set VERBFLEET_FLOWER_AUTH.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on.")] = 5555,
) -> None:
    """Serve Flower, a read-only view of the workers and their tasks."""
    from verbfleet.settings import load_settings
    from verbfleet.worker.flower import serve_flower

    serve_flower(load_settings(), host, port)


@contextmanager
def _until_signalled(status: int) -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal all leave the block in good order."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(status) from None
