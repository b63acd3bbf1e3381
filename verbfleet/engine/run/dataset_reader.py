"""Reads stored datasets through a sandbox: a page, a file in another format, or how two of them differ."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.workspace_files import WorkspaceFiles, database_options
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject


@dataclass(frozen=True)
class DatasetReader:
    context: RunContext

    def page(self, manifest: JsonObject, offset: int, limit: int) -> list[JsonObject]:
        """The file is not hashed first, which for a page would cost far more than reading it."""
        reply = self._ask("page", {"dataset": manifest}, verify=False, offset=offset, limit=limit)
        return list(json.loads(reply.payloads[0]))

    def profile(self, manifest: JsonObject) -> JsonObject:
        return self._ask("profile", {"dataset": manifest}, verify=False).header

    def describe_query(self, sql: str, tables: JsonObject, params: JsonObject) -> dict[str, str]:
        """Reads no row. `tables` has each table's types by column, and `params` has `$` before each name."""
        reply = self._ask("describe_query", {}, sql=sql, tables=tables, params=params)
        return {str(name): str(kind) for name, kind in reply.header["columns"]}

    def export(self, manifest: JsonObject, file_format: str, path: Path) -> None:
        self._ask("export", {"dataset": manifest}, save_as=path, file_format=file_format)

    def compare(self, old: JsonObject, new: JsonObject, keys: Sequence[str] = ()) -> JsonObject:
        return self._ask("compare", {"old": old, "new": new}, keys=list(keys)).header

    def _ask(
        self,
        op: str,
        manifests: dict[str, JsonObject],
        verify: bool = True,
        save_as: Path | None = None,
        **arguments: Any,
    ) -> Frame:
        context = self.context
        with context.sandbox.child(context.pulse, files_of=context.scope) as child:
            files = WorkspaceFiles(context, child, verify=verify)
            arguments |= {name: files.open(manifest) for name, manifest in manifests.items()}
            reply = child.ask(
                Frame({"op": op, "database": database_options(context.settings, child), **arguments})
            )
            if save_as and child.workspace:
                with child.workspace.take(reply.header["path"]) as source, save_as.open("wb") as target:
                    shutil.copyfileobj(source, target)
        return reply
