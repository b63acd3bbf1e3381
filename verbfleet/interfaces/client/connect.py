"""Chooses the way to the fleet that the settings describe."""

from collections.abc import Callable

from verbfleet.interfaces.client.transport import Transport
from verbfleet.settings import Settings


def connect(settings: Settings, actor: str | None) -> tuple[Transport, Callable[[], None]]:
    """The transport, and what closes it. Each way is imported only when it is taken."""
    if settings.url is not None:
        from verbfleet.interfaces.client.http import HttpTransport

        transport = HttpTransport(settings.url, settings, actor)
        return transport, transport.close

    from verbfleet.jobs.fleet import Fleet

    fleet = Fleet(settings)
    return fleet.service(settings.scope, actor), fleet.close
