"""`Transaction`: how a pack's step works on a database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from verbfleet.connectors.databases.drivers import open_database
from verbfleet.connectors.databases.session import MARKERS, Params, Row, Session
from verbfleet.connectors.databases.statements import quote
from verbfleet.connectors.link import Link


class Transaction:
    """From `flow.database`. A statement that the database refuses raises a `Refusal`."""

    def __init__(self, session: Session, scope: str) -> None:
        self._session = session
        self._scope = scope
        self.dialect: str = session.link.connection.kind
        """`postgresql` or `sqlite`."""

    def execute(self, sql: str, params: Params | None = None) -> list[Row]:
        """Run one statement, with a value bound to each `:name`, and return its rows.

        Given a list of parameters, it runs once for each and returns no rows. A dict is bound as JSON.
        """
        return self._session.execute_guarded(sql, {} if params is None else params)

    def once(self, key: str, sql: str, params: Params | None = None) -> list[Row]:
        """As `execute`, unless `key` has been committed. Either way, the first run's rows with JSON cells.

        Keys are kept in the database's table `verbfleet_writes`, which is created if it is missing.
        """
        session, key = self._session, f"{self._scope}/{key}"
        session.link.require_writable()
        session.create_markers(MARKERS)
        if session.claim(MARKERS, key):
            session.record(MARKERS, key, self.execute(sql, params))
        return list(session.recorded(MARKERS, key))

    def quote(self, name: str) -> str:
        """A table's or column's name, safe to put in a statement."""
        return quote(name)


@contextmanager
def transaction(link: Link, scope: str, timeout: float | None) -> Iterator[Transaction]:
    writing = link.connection.writable
    with closing(open_database(link, writing=writing, timeout=timeout).session) as session:
        session.begin()
        yield Transaction(session, scope)
        if writing:
            session.commit()
