"""A backup is a folder with the tables as an SQLite file, the blobs, and the keys of the home folder.

It is the same for either database and either blob store, so restoring also moves a fleet between them.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection, Table, delete, func, insert, select, text

from verbfleet.errors import Conflict, Refusal, Unavailable
from verbfleet.settings import Settings
from verbfleet.store.blobs.folder import Folder, sync
from verbfleet.store.blobs.store import FLEET_ID, Blobs, copy_file, open_blobs
from verbfleet.store.database.connection import Database
from verbfleet.store.database.scan import pages
from verbfleet.store.database.schema import require_known
from verbfleet.store.database.tables import all_tables
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.metadata import fleet_metadata
from verbfleet.store.database.tables.sign_ins import sign_ins
from verbfleet.store.database.tables.workers import workers
from verbfleet.store.maintenance.integrity import LostBlob, lost_blobs
from verbfleet.store.maintenance.lock import IS_LOCK, maintenance_lock

MANIFEST = "backup.json"
"""Written last, so a folder without it is no backup."""
TABLES = "verbfleet.db"


@dataclass(frozen=True)
class Contents:
    jobs: int
    blobs: int
    blob_bytes: int
    keys: list[str]
    tables_sha256: str


def back_up(settings: Settings, folder: Path) -> tuple[Contents, list[LostBlob]]:
    """Safe while the fleet runs: the tables are read as of one moment, and their blobs were there by then."""
    with _file_errors(), closing(Database(settings)) as source:
        require_known(source.revision(), f"the database {source}")
        if folder.exists() and any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty; a backup needs a new folder")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with maintenance_lock(source, "backup"), closing(_database_in(folder)) as target:
            _snapshot(source, target)
            target.run(delete(fleet_metadata).where(IS_LOCK))
            count = target.run(select(func.count()).select_from(jobs))[0][0]
            _copy_blobs(open_blobs(settings), _blobs_in(folder))
            lost = lost_blobs(target, _blobs_in(folder))
        _copy_keys(settings.home, folder)
        contents = _measure(folder, count)
        for name in (TABLES, *contents.keys):
            sync(folder / name)
        Folder(folder).create(MANIFEST, json.dumps({"format": 1, **asdict(contents)}, indent=2).encode())
    return contents, lost


def restore(settings: Settings, folder: Path) -> Contents:
    """Fill an empty database. Its rows are committed last and together, so a failed try can be repeated."""
    with _file_errors(), tempfile.TemporaryDirectory() as scratch, closing(Database(settings)) as target:
        contents = _require_whole(folder)
        kept, blobs = _blobs_in(folder), open_blobs(settings)
        target.migrate()
        require_known(target.revision(), f"the database {target}")
        if any(target.first(select(1).select_from(table).limit(1)) for table in _tables()):
            raise Conflict(f"the database {target} is in use; restore into an empty one")
        if blobs.fleet_id() not in (None, kept.fleet_id()):
            raise Conflict(f"the blob store {blobs.backend.location} is another fleet's; name an empty one")
        # A copy, because an older release's backup is migrated before it is read.
        shutil.copyfile(folder / TABLES, Path(scratch, TABLES))
        with closing(_database_in(Path(scratch))) as source:
            require_known(source.revision(), "the backup")
            _copy_keys(folder, settings.home)
            _copy_blobs(kept, blobs)
            with source.transaction() as reading, target.transaction() as writing:
                _copy_tables(reading, writing)
    return contents


def _snapshot(source: Database, target: Database) -> None:
    if source.is_sqlite:
        source.run(text("VACUUM INTO :file"), {"file": target.url.database})
        return
    with target.transaction() as writing, source.transaction() as reading:
        reading.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        _copy_tables(reading, writing)


def _copy_tables(reading: Connection, writing: Connection) -> None:
    for table in _tables():
        for rows in pages(lambda query: reading.execute(query).all(), table):
            writing.execute(insert(table), [dict(row._mapping) for row in rows])
        serial = table.autoincrement_column
        if serial is not None and writing.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            writing.execute(select(func.setval(sequence, func.max(serial))))


def _copy_blobs(source: Blobs, target: Blobs) -> None:
    copy_file(source.backend, FLEET_ID, target.backend, FLEET_ID)
    for file in source.backend.list("blobs"):
        copy_file(source.backend, file.path, target.backend, file.path)


def _copy_keys(source: Path, target: Path) -> None:
    for name in _keys_in(source):
        if (target / name).exists() and (target / name).read_bytes() != (source / name).read_bytes():
            raise Conflict(f"{target / name} is a different key from the backup's; move it away first")
        target.mkdir(parents=True, exist_ok=True)
        (target / name).touch(mode=0o600)
        shutil.copyfile(source / name, target / name)


def _keys_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*.pem"))


def _measure(folder: Path, job_count: int) -> Contents:
    sizes = [blob.stored_bytes for blob in _blobs_in(folder).list()]
    with (folder / TABLES).open("rb") as tables:
        digest = hashlib.file_digest(tables, "sha256").hexdigest()
    return Contents(job_count, len(sizes), sum(sizes), _keys_in(folder), digest)


def _require_whole(folder: Path) -> Contents:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found = _measure(folder, manifest["jobs"])
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        raise Refusal(f"{folder} is not a finished backup: it needs {MANIFEST} and {TABLES}") from None
    for name, value in asdict(found).items():
        if manifest.get(name) != value:
            raise Refusal(f"the backup is damaged: its {name} is {value}, and was {manifest.get(name)}")
    return found


def _tables() -> list[Table]:
    """Not the sign-ins, or a restore would bring back those that have ended since."""
    return [table for table in all_tables().sorted_tables if table is not workers and table is not sign_ins]


def _database_in(folder: Path) -> Database:
    return Database(Settings(database_url=None, home=folder))


def _blobs_in(folder: Path) -> Blobs:
    return Blobs(Folder(folder / "blobs"))


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{error.filename or 'a file'} cannot be used: {error.strerror}") from None
