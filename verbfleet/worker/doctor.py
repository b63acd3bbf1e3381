"""Checks each part of a fleet as this process would reach it, and says how to mend what is wrong."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from redis import ResponseError

from verbfleet.broker.connection import address, connect, redis_errors
from verbfleet.broker.publisher import Publisher
from verbfleet.engine.cache.stores import open_cache
from verbfleet.errors import VerbfleetError
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.identity import FLEET_ID_NAME
from verbfleet.receipts.keyring import signing_key
from verbfleet.sandbox.confine import CONFINED
from verbfleet.settings import Settings
from verbfleet.store.blobs.folder import STAGING, Folder
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.database import schema
from verbfleet.store.database.connection import Database
from verbfleet.store.maintenance.integrity import describe_lost, lost_blobs
from verbfleet.store.store import Store
from verbfleet.worker.status import fleet_status
from verbfleet.workflow.resources import unverified

CHECKED_JOBS = 1000
LOW_DISK_BYTES = 1 << 30


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class Doctor:
    """A check that depends on one that failed is left out."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._fleet_id: str | None = None
        self._passed: set[str] = set()

    def findings(self) -> Iterator[Finding]:
        checks: list[tuple[str, Callable[[], Iterator[Finding]], str]] = [
            ("database", self._database, "Start it or make room; see VERBFLEET_DATABASE_URL."),
            ("blobs", self._blobs, "Mend VERBFLEET_BLOB_URL, its credentials or permissions, or free space."),
            ("stored files", self._stored_files, "Run `verbfleet doctor` again."),
            ("broker", self._broker, "Start Redis (or `verbfleet up`), or mend VERBFLEET_BROKER_URL."),
            ("cache", self._cache, "Start its Redis or make room; see VERBFLEET_CACHE_URL."),
            ("workers", self._workers, "Run `verbfleet doctor` again."),
            ("signing key", self._signing_key, "Name a readable Ed25519 key in VERBFLEET_SIGNING_KEY."),
            ("code", self._code, "Reinstall verbfleet."),
        ]
        for name, check, fix in checks:
            try:
                for finding in check():
                    if finding.result != "fail":
                        self._passed.add(finding.check)
                    yield finding
            except VerbfleetError as error:
                yield Finding(name, "fail", error.message, fix)

    def _database(self) -> Iterator[Finding]:
        store = Store(self._settings)
        with closing(store.database) as database:
            found, needed = database.revision(), schema.latest_revision()
            yield Finding("database", "ok", str(database))
            if schema.is_current(found):
                yield Finding("schema", "ok", f"revision {found}")
            elif database.is_sqlite or self._settings.broker_url is None:
                yield Finding("schema", "ok", f"migrated to revision {needed}, as on any first use")
            else:
                detail = f"it is {f'revision {found}' if found else 'empty'}, and this release needs {needed}"
                yield Finding("schema", "fail", detail, "Run `verbfleet migrate`.")
                return
            self._fleet_id = store.metadata.get(FLEET_ID_NAME)

    def _blobs(self) -> Iterator[Finding]:
        blobs = open_blobs(self._settings)
        backend, probe = blobs.backend, f"{STAGING}/doctor-{uuid.uuid4().hex}"
        if isinstance(backend, Folder) and backend.root.is_dir():
            yield _disk(backend.root)
        backend.create(probe, b"probe")
        backend.delete(probe)
        yield self._owned("blobs", backend.location, blobs.fleet_id(), "VERBFLEET_BLOB_URL")

    def _stored_files(self) -> Iterator[Finding]:
        if not {"schema", "blobs"} <= self._passed:
            return
        with closing(Database(self._settings)) as database:
            lost = lost_blobs(database, open_blobs(self._settings), newest=CHECKED_JOBS)
        if lost:
            fix = "Copy them from a backup, or send the same files and requests again."
            yield Finding("stored files", "fail", describe_lost(lost), fix)
        else:
            yield Finding("stored files", "ok", f"those of the newest {CHECKED_JOBS:,} jobs are intact")

    def _broker(self) -> Iterator[Finding]:
        if (url := self._settings.broker_url) is None:
            yield Finding("broker", "ok", "none is set, so jobs run in the calling process")
            return
        with closing(Publisher(url, self._settings.result_ttl_seconds)) as publisher:
            yield self._owned("broker", publisher.location, publisher.fleet_id(), "VERBFLEET_BROKER_URL")
        info = _redis_info(url)
        yield _eviction("broker eviction", info, queues=True, cache=self._settings.cache_url is None)
        if info.get("aof_enabled"):
            yield Finding("broker persistence", "ok", "the append-only file is on")
        else:
            detail = "a restart loses plain `send_task` messages that no worker has taken yet"
            yield Finding("broker persistence", "warn", detail, "Run redis-server with `--appendonly yes`.")

    def _cache(self) -> Iterator[Finding]:
        cache = open_cache(self._settings)
        cache.probe()
        yield Finding("cache", "ok", cache.location)
        if url := self._settings.cache_url:
            yield _eviction("cache eviction", _redis_info(url), queues=False, cache=True)

    def _workers(self) -> Iterator[Finding]:
        if self._settings.broker_url is None or "schema" not in self._passed:
            return
        store = Store(self._settings)
        with closing(store.database):
            status = fleet_status(store)
        if not status.workers:
            yield Finding("workers", "warn", "none is alive", "Start one: `verbfleet worker`.")
        elif unserved := [queue.name for queue in status.queues if not queue.workers]:
            detail = f"jobs wait on {', '.join(unserved)}, which no worker serves"
            yield Finding("workers", "warn", detail, f"Start one: `verbfleet worker --queue {unserved[0]}`.")
        else:
            yield Finding("workers", "ok", f"{len(status.workers)} alive")

    def _signing_key(self) -> Iterator[Finding]:
        if self._settings.signing_key and "schema" in self._passed:
            with closing(Database(self._settings)) as database:
                yield Finding("signing key", "ok", signing_key(self._settings, database).public.key_id)

    def _code(self) -> Iterator[Finding]:
        if not {"schema", "blobs"} <= self._passed:
            return
        with Fleet(self._settings) as fleet:
            verification = fleet.resources.verify()
        if verification.faults:
            detail, _, fix = unverified(verification.faults).rpartition(". ")
            yield Finding("code", "fail", detail, f"{fix}.")
            return
        yield Finding("code", "ok", "it matches its pins and passes its self-tests")
        if (level := verification.sandbox_level) != CONFINED:
            detail = f"the level is {level}, and proposed or adopted nodes need {CONFINED}"
            fix = "Run workers on Linux 5.13 or later, with Landlock and seccomp enabled."
            yield Finding("sandbox", "warn", detail, fix)
        else:
            yield Finding("sandbox", "ok", level)

    def _owned(self, check: str, location: str, owner: str | None, variable: str) -> Finding:
        if owner in (None, self._fleet_id) or "schema" not in self._passed:
            return Finding(check, "ok", location)
        detail = f"{location} belongs to fleet {owner}, and the database to {self._fleet_id or 'none yet'}"
        fix = f"Set {variable}, VERBFLEET_DATABASE_URL and VERBFLEET_HOME as the fleet's workers do."
        return Finding(check, "fail", detail, fix)


def _disk(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    detail = f"{free / (1 << 30):,.1f} GiB free for blobs"
    if free < LOW_DISK_BYTES:
        return Finding(
            "disk", "warn", detail, "Run `verbfleet cache clear` or `verbfleet gc --older-than 30d`."
        )
    return Finding("disk", "ok", detail)


def _redis_info(url: str) -> dict[str, Any]:
    """From INFO, which hosted services allow where they forbid CONFIG."""
    client: Any = connect(url)
    with client, redis_errors(address(url)):
        client.ping()
        with suppress(ResponseError):
            return dict(client.info())
    return {}


def _eviction(check: str, info: dict[str, Any], *, queues: bool, cache: bool) -> Finding:
    """`queues` and `cache` say what that Redis holds."""
    policy, bounded = info.get("maxmemory_policy"), bool(info.get("maxmemory"))
    wanted = "volatile-lru" if cache else "noeviction"
    fix = f"Run redis-server with `--maxmemory-policy {wanted}`" + (" and a `--maxmemory`." if cache else ".")
    if policy is None:
        return Finding(check, "warn", "the server does not tell its eviction policy", fix)
    if queues and policy.startswith("allkeys"):
        return Finding(check, "fail", f"{policy} evicts queued messages when memory is short", fix)
    if cache and (policy == "noeviction" or not bounded):
        harm = "stop the workers" if queues else "stop it from caching"
        limit = f"the policy is {policy}" if bounded else "memory has no limit"
        return Finding(check, "warn", f"{limit}, so cached steps can fill Redis and {harm}", fix)
    return Finding(check, "ok", policy)
