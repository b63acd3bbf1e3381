"""Serves Flower: read-only, with no job's data, and with a password beyond loopback."""

import ipaddress
import logging
import os
import re
import signal
from typing import Any

from flower.app import Flower
from flower.options import options
from flower.urls import settings as page_settings
from tornado.httputil import HTTPHeaders
from tornado.web import OutputTransform

from verbfleet.broker.app import create_app
from verbfleet.errors import Misconfigured
from verbfleet.jobs.logs import log_to_stderr
from verbfleet.settings import Settings

# A job's own events hold no data here. Other apps' events do, as does a caller's `task-sent`.
_DATA_FIELDS = ("args", "kwargs", "result", "exception", "traceback")

log = logging.getLogger(__name__)


class _SameOriginOnly(OutputTransform):
    """Flower opens an API that has no password to every web page. Here it is for this machine's programs."""

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.pop("Access-Control-Allow-Origin", None)
        return status_code, headers, chunk


def serve_flower(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    options.basic_auth = _credentials(settings, host)
    options.address, options.port = host, port
    # Revoking a task or resizing a pool here would bypass the database.
    options.read_only = True
    options.enable_events = False
    options.purge_offline_workers = 3600
    os.environ["FLOWER_UNAUTHENTICATED_API"] = str(not options.basic_auth)

    flower = Flower(capp=create_app(settings), options=options, transforms=[_SameOriginOnly], **page_settings)
    record = flower.events.on_event
    flower.events.on_event = lambda event: record(_without_data(event))
    try:
        port = flower.start_http_server()
    except OSError as error:
        raise Misconfigured(f"Flower cannot listen on {host}:{port}: {error.strerror}") from None

    log_to_stderr("flower", settings.log_level)
    logging.getLogger("tornado.access").setLevel(logging.ERROR)
    log.info("Flower is at http://%s:%d", f"[{host}]" if ":" in host else host, port)
    for number in (signal.SIGTERM, signal.SIGINT):
        # Flower keeps nothing, and an orderly exit would wait for threads that wait for the broker.
        signal.signal(number, lambda *_: os._exit(0))
    flower.start()


def _credentials(settings: Settings, host: str) -> list[str]:
    if settings.flower_auth is None:
        if not _is_loopback(host):
            raise Misconfigured(
                f"Flower needs a password to listen on {host!r}: set VERBFLEET_FLOWER_AUTH to USER:PASSWORD"
            )
        return []
    secret = settings.flower_auth.get_secret_value()
    if not re.fullmatch(r"[!-9;-~]+:[ -~]+", secret):
        raise Misconfigured("VERBFLEET_FLOWER_AUTH must be USER:PASSWORD, in ASCII and with neither empty")
    return [secret]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _without_data(event: dict[str, Any]) -> dict[str, Any]:
    if "job_id" in event:
        return event
    return event | {name: "(not shown)" for name in _DATA_FIELDS if event.get(name)}
