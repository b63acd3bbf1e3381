"""Sends the statements that every job makes straight to PostgreSQL's driver.

SQLAlchemy still writes their SQL, once. Executing them through it costs an eighth of a cached job.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Dialect, Engine, result_tuple
from sqlalchemy.exc import DBAPIError


class _Spelled(NamedTuple):
    sql: str
    defaults: dict[str, Any]
    row: Callable[[Any], Any]


class HotPath:
    """For constant statements that return rows, and whose values need no conversion either way."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._spelled = cache(self._spell)

    def run(self, engine: Engine, statement: Any, values: Mapping[str, Any]) -> list[Any]:
        """Raises what SQLAlchemy would."""
        spelled = self._spelled(statement, tuple(values))
        driver_error = self._dialect.loaded_dbapi.Error
        dead = False
        try:
            with closing(engine.raw_connection()) as connection:
                try:
                    cursor = connection.cursor()
                    cursor.execute(spelled.sql, {**spelled.defaults, **values})
                    return list(map(spelled.row, cursor.fetchall()))
                except BaseException as error:
                    dead = isinstance(error, driver_error) and self._dialect.is_disconnect(
                        error, connection, None
                    )
                    connection.invalidate(error)  # It may have stopped in the middle of a reply.
                    raise
        except driver_error as error:
            if dead:
                engine.dispose()  # The idle connections will have died with it.
            raise DBAPIError.instance(
                spelled.sql, None, error, driver_error, connection_invalidated=dead
            ) from error

    def _spell(self, statement: Any, names: tuple[str, ...]) -> _Spelled:
        compiled = statement.compile(dialect=self._dialect, column_keys=list(names))
        defaults = compiled.construct_params(dict.fromkeys(names))
        defaults |= {column.key: column.default.arg for column in compiled.insert_prefetch}
        return _Spelled(str(compiled), defaults, result_tuple(statement.exported_columns.keys()))
