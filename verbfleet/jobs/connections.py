"""Who may add which connection."""

from verbfleet.connectors.addresses import Reach, kind_of, stored_form
from verbfleet.errors import Forbidden
from verbfleet.jobs.intake import Sender
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.settings import Settings
from verbfleet.store.database.workflows.connections import Connections
from verbfleet.store.store import Store


def add_connection(store: Store, settings: Settings, sender: Sender, new: NewConnection) -> Connection:
    """A trusted sender works on the database directly, and so is the operator."""
    new, stored, restricted = stored_form(new), Connections(store.database, sender.scope), not sender.trusted
    Reach(settings, sender.scope).require(new, restricted=restricted)
    if restricted and any(each.name == new.name and not each.restricted for each in stored.all()):
        raise Forbidden(f"an operator added the connection {new.name!r}, so only an operator may change it")
    return stored.put(new, kind_of(new.url), restricted=restricted, actor=sender.actor)
