"""Reads a `$source` into the blob store, so a receipt covers the very rows and a replay needs no source."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from verbfleet.connectors.databases.drivers import open_database
from verbfleet.connectors.files.drivers import open_files
from verbfleet.connectors.files.store import File, FileStore
from verbfleet.connectors.link import DENIED, SOURCE_NOT_FOUND, Link
from verbfleet.connectors.staging import SourceColumns, Spool, Staging
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.run.context import RunContext
from verbfleet.errors import TooLarge
from verbfleet.schemas.canonical import JsonObject, sha256
from verbfleet.schemas.connections import DATABASE_KINDS, Source
from verbfleet.schemas.inputs import format_of
from verbfleet.schemas.job import Progress
from verbfleet.store.blobs.store import CHUNK_BYTES

LIMIT = "VERBFLEET_MAX_DATASET_BYTES"
HTTP_SECONDS = 60


@dataclass(frozen=True)
class Reading:
    value: JsonObject
    """What stands for the source among the run's inputs."""
    facts: JsonObject
    """What the job says of it."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SourceReader:
    context: RunContext
    cache: StepCache | None
    """Remembers each file's digest by its version, so that an unchanged one is not read again."""
    head: int | None = None
    """If set, a query gives only about so many rows."""

    def read(self, link: Link, source: Source) -> Reading:
        kind = link.connection.kind
        if (kind in DATABASE_KINDS) != (source.query is not None):
            wanted = "a `query`, such as select * from TABLE" if kind in DATABASE_KINDS else "a `path`"
            raise link.refusal(f"a {kind} connection takes {wanted}")
        if source.query is not None:
            return self._rows(link, source.query, source.params)
        return self._download(link, source) if kind == "http" else self._files(link, source)

    def _rows(self, link: Link, query: str, params: dict[str, Any]) -> Reading:
        with Staging(self.context) as staging:

            def read(spool: Spool) -> SourceColumns:
                tables = open_database(link, writing=False)
                with closing(tables.session):
                    return tables.read(query, params, self.head, spool)

            manifest = staging.receive(read)
        facts = {"query": query, "rows": manifest["rows"], "columns": manifest["columns"]}
        return Reading({"$blob": manifest["parts"][0]["pin"], "format": "parquet"}, facts, staging.notes)

    def _files(self, link: Link, source: Source) -> Reading:
        store = open_files(link)
        found = store.matching(source.path or "")
        files = [found] if isinstance(found, File) else found
        blobs, fetched = list[JsonObject](), 0
        known = self._recall([file.version for file in files])
        for file, remembered in zip(files, known, strict=True):
            if remembered is None:
                self.context.report(Progress(done=len(blobs), total=len(files), label=f"reading {file.name}"))
                fetched += 1
            pin = remembered["pin"] if remembered else self._stored(store, file)
            name = file.name[-200:]
            blobs.append({"$blob": pin, "format": source.format or format_of(file.name), "name": name})
        self._remember(
            {f.version: {"pin": b["$blob"]} for f, b in zip(files, blobs, strict=True) if f.version}
        )
        facts = {"path": source.path, "files": len(files), "fetched": fetched}
        return Reading(blobs[0] if isinstance(found, File) else {"$blobs": blobs}, facts)

    def _stored(self, store: FileStore, file: File) -> str:
        if file.size > (limit := self.context.settings.max_dataset_bytes):
            raise TooLarge(f"{file.name!r} has {file.size:,} bytes, and the limit is {limit:,} ({LIMIT})")
        with store.open(file) as content:
            return self._put(iter(partial(content.read, CHUNK_BYTES), b""))

    def _download(self, link: Link, source: Source) -> Reading:
        from verbfleet.connectors import web  # Loads httpx, which most runs can do without.

        path = source.path or ""
        version = f"{link.connection.url}\n{link.connection.added_at}\n{path}"
        [known] = self._recall([version])
        headers = {"If-None-Match": known["etag"]} if known else {}
        with web.streamed(link, "GET", path, timeout=HTTP_SECONDS, headers=headers) as reply:
            status, name = reply.status_code, reply.request.url.path
            why = f"GET {name} answered {status} {reply.reason_phrase}"
            if known and status == 304:
                pin = known["pin"]
            elif status == 200:
                pin = self._put(reply.iter_bytes())
            elif status in (408, 429) or status >= 500:
                raise link.failure(why)
            elif reply.has_redirect_location:
                target = reply.headers["location"].partition("?")[0]
                raise link.refusal(f"{why}, and no redirect is followed; it leads to {target}", DENIED)
            else:
                raise link.refusal(why, SOURCE_NOT_FOUND if status in (404, 410) else DENIED)
        # A weak tag may stay the same when the bytes do not.
        if (etag := reply.headers.get("etag", "")).startswith('"'):
            self._remember({version: {"pin": pin, "etag": etag}})
        blob = {"$blob": pin, "format": source.format or format_of(name)}
        return Reading(blob, {"path": path.partition("?")[0], "files": 1, "fetched": int(status == 200)})

    def _put(self, chunks: Iterator[bytes]) -> str:
        context = self.context
        stream = io.BufferedReader(_Chunks(chunks, context.pulse))
        return context.blobs.put_stream(context.scope, stream, context.settings.max_dataset_bytes, LIMIT)

    def _recall(self, versions: list[str | None]) -> list[JsonObject | None]:
        """A digest counts only while its blob is there."""
        if self.cache is None:
            return [None] * len(versions)
        blobs, scope = self.context.blobs, self.context.scope
        found = self.cache.read([self._key(version or "") for version in versions])
        return [entry if entry and blobs.touch(scope, entry["pin"]) else None for entry in found]

    def _remember(self, entries: dict[str, JsonObject]) -> None:
        if self.cache and entries:
            self.cache.write({self._key(version): entry for version, entry in entries.items()})

    def _key(self, version: str) -> str:
        return f"source:{self.context.scope}:{sha256(version.encode(errors='replace'))}"


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], pulse: Callable[[], None]) -> None:
        self._chunks = filter(None, chunks)
        self._pulse = pulse
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pulse()
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
