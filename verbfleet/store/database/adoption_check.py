"""A look at the home folder's database with the standard library alone, for commands that must start fast."""

import sqlite3
from contextlib import closing
from pathlib import Path


def may_have_adopted_nodes(home: Path) -> bool:
    """False only when it surely has none."""
    path = home.absolute() / "verbfleet.db"
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT 1 FROM catalog_changes LIMIT 1").fetchone() is not None
    except sqlite3.Error:
        return True
