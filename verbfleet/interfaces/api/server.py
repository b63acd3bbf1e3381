"""Listening, and stopping without losing anything."""

import errno
import logging
import signal
import socket
from contextlib import closing, suppress

import uvicorn
from fastapi import FastAPI

from verbfleet.errors import Misconfigured, VerbfleetError
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.logs import log_to_stderr
from verbfleet.jobs.pipelines.background import Background

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 75
"""Longer than clients and load balancers keep an idle connection, so that they are the ones to close it."""


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        assert isinstance(self.config.app, FastAPI)
        self.config.app.state.waiters.stop()
        await super().shutdown(sockets)


def run_server(app: FastAPI, fleet: Fleet, host: str, port: int) -> None:
    """Until SIGTERM or Ctrl-C."""
    settings = fleet.settings
    background = Background(fleet.store, fleet.dispatcher, settings)
    listener = _listen(host, port)
    log_to_stderr("api", settings.log_level)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(settings.stop_seconds) + 1,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listener, closing(background):
        _prepare(app, fleet)
        if settings.broker_url is None:  # Then this process is the one worker.
            background.start()
        log.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        _Server(config).run([listener])
    # With no broker, closing finishes the queued jobs. Interrupted, it leaves them for the next start.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(round(settings.stop_seconds) or 1)
    with suppress(KeyboardInterrupt):
        fleet.close()
        signal.alarm(0)


def _prepare(app: FastAPI, fleet: Fleet) -> None:
    """A database that is not up yet is no reason to stop: /readyz says when it is."""
    try:
        if not app.state.authenticator.needs_tokens():
            log.info("there are no tokens yet, so only localhost is served; see `verbfleet token create`")
        # With no broker, this takes up the jobs that an earlier process left queued.
        fleet.dispatcher.while_waiting("")
    except VerbfleetError as error:
        log.warning(error.message)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        why = "it is in use; choose another with --port" if taken else error.strerror
        raise Misconfigured(f"cannot listen on {host} port {port}: {why}") from None
    # Connections inherit this. Without it, each response on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
