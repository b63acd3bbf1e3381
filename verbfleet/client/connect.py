"""Chooses the way to the fleet that the settings describe."""

from collections.abc import Callable

from verbfleet.client.transport import Transport
from verbfleet.settings import Settings


def connect(settings: Settings, actor: str | None) -> tuple[Transport, Callable[[], None]]:
    """The transport, and what closes it. Each way is imported only when it is taken."""
    if settings.url is not None:
        from verbfleet.client.http import HttpTransport

        transport = HttpTransport(settings.url, settings, actor)
        return transport, transport.close

    from verbfleet.fleet.fleet import Fleet

    fleet = Fleet(settings)
    return fleet.desk(settings.scope, actor), fleet.close
