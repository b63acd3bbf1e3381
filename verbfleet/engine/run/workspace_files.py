"""Moves datasets' parts between the blob store and a sandbox's workspace. Nothing here parses Parquet."""

import hashlib
import uuid
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from verbfleet.engine.run.context import RunContext
from verbfleet.errors import Refusal
from verbfleet.sandbox.process import SandboxProcess
from verbfleet.sandbox.workspace import disk_errors
from verbfleet.schemas.canonical import JsonObject, is_pin
from verbfleet.schemas.outputs import Manifest
from verbfleet.settings import Settings
from verbfleet.store.blobs.local import LocalBlobs
from verbfleet.store.blobs.store import CHUNK_BYTES

INTERPRETER_BYTES = 160 << 20
MANAGED_SHARE = 0.55
"""DuckDB gets this share of what the interpreter leaves. Its readers and writers take memory beyond it."""


class WorkspaceFiles:
    """A blob's file is called by its digest. The sandbox can read it, and cannot change it."""

    def __init__(
        self, context: RunContext, child: SandboxProcess, *, keep_copies: bool = True, verify: bool = True
    ) -> None:
        assert child.workspace
        self._context = context
        self._workspace = child.workspace
        self._local = LocalBlobs(context.blobs, context.settings, context.scope, context.pulse)
        self._options = {"keep": keep_copies, "verify": verify}
        self._placed: set[str] = set()

    def place(self, pin: str, data: bytes | None = None) -> str:
        """Returns the sandbox's path of a blob, or of `data`. Raises NotFound if the blob is gone."""
        if pin not in self._placed:
            with disk_errors(self._workspace.path):
                self._file(pin).unlink(missing_ok=True)
                if data is None:
                    self._local.place(pin, self._file(pin), **self._options)
                else:
                    self._file(pin).write_bytes(data)
            self._placed.add(pin)
        return str(self._workspace.seen_as(self._file(pin)))

    def open(self, manifest: JsonObject) -> JsonObject:
        """A dataset as the executor takes it."""
        paths = [self.place(part["pin"]) for part in manifest["parts"]]
        counts = [part["rows"] for part in manifest["parts"] if "rows" in part]
        return {
            "columns": manifest["columns"],
            "rows": manifest["rows"],
            "paths": paths,
            "partition_rows": counts,
        }

    def receive(self, described: JsonObject) -> JsonObject:
        """The manifest of a dataset that the sandbox made, whose files are now out of its reach."""
        parts = [self._received(path) for path in described["paths"]]
        manifest = {"columns": described["columns"], "rows": described["rows"], "parts": parts}
        return Manifest.parse(manifest, "the sandbox's reply", code="sandbox_fault").to_json()

    def storing(self, manifest: JsonObject) -> Callable[[], None]:
        """What puts a dataset in the blob store. Any thread may call it, even after its files are dropped."""
        links = {pin: self._workspace.inputs / f"storing-{uuid.uuid4().hex}" for pin in pins_of([manifest])}
        with disk_errors(self._workspace.path):
            for pin, link in links.items():
                link.hardlink_to(self._file(pin))

        def store() -> None:
            for pin, link in links.items():
                self._context.blobs.put_parquet(self._context.scope, pin, link)
                link.unlink()

        return store

    def keep_only(self, pins: Collection[str]) -> None:
        for pin in self._placed - {*pins}:
            self._file(pin).unlink()
            self._placed.remove(pin)

    def drop(self, pin: str, unless: Iterable[JsonObject]) -> None:
        """Remove a file that has been read, unless it is itself a part of these manifests."""
        if pin not in pins_of(unless):
            self._file(pin).unlink()
            self._placed.remove(pin)

    def _received(self, path: str) -> JsonObject:
        pin = f"sha256:{Path(path).name}"
        if pin not in self._placed:
            # A copy: the sandbox may still have the file open, and could change it after it was hashed.
            digest, draft = hashlib.sha256(), self._workspace.inputs / "incoming"
            with disk_errors(self._workspace.path):
                with self._workspace.take(path) as source, draft.open("wb") as target:
                    while chunk := source.read(CHUNK_BYTES):
                        self._context.pulse()
                        digest.update(chunk)
                        target.write(chunk)
                pin = f"sha256:{digest.hexdigest()}"
                draft.replace(self._file(pin))
            self._placed.add(pin)
        return {"pin": pin, "size": self._file(pin).stat().st_size}

    def _file(self, pin: str) -> Path:
        if not is_pin(pin):
            raise Refusal(f"{pin[:80]!r} is not a pin")
        return self._workspace.inputs / pin.removeprefix("sha256:")


def pins_of(manifests: Iterable[JsonObject]) -> list[str]:
    return [part["pin"] for manifest in manifests for part in manifest["parts"]]


def database_options(settings: Settings, child: SandboxProcess) -> JsonObject | None:
    """How the sandbox sets up DuckDB. None of it changes a result."""
    if (workspace := child.workspace) is None:
        return None
    limits = child.limits
    memory = max(int((limits.memory_bytes - INTERPRETER_BYTES) * MANAGED_SHARE), 32 << 20)
    return {
        "scratch": str(workspace.seen_as(workspace.scratch)),
        "readable": [str(workspace.seen_as(workspace.inputs))],
        "memory_bytes": memory,
        "disk_bytes": int(limits.disk_bytes),
        "threads": limits.threads,
        "records_bytes": int(settings.max_input_bytes),
    }
