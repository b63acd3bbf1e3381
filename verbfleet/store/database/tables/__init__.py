"""The SQL tables, a module each. Times are seconds since 1970 on the database's clock."""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import BigInteger, Integer, MetaData

SCHEMA = MetaData()
SERIAL = BigInteger().with_variant(Integer, "sqlite")
"""A key that the database numbers. SQLite does so only for INTEGER."""


def all_tables() -> MetaData:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return SCHEMA
