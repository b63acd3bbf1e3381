"""Reads a pack's nodes in the sandbox, since no other process of a worker may import them."""

import importlib.metadata as metadata
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.run.workspace_files import database_options
from verbfleet.errors import Crashed, Refusal
from verbfleet.sandbox.pack_code import PackCode, files_digest
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import DEFAULT_SCOPE
from verbfleet.schemas.proposal import NODE_ID
from verbfleet.settings import Settings


@dataclass(frozen=True)
class NodeSource:
    """A pack's node code, with all that decides what it computes."""

    code: PackCode
    requirement: str
    """What installs it, such as `shop-pack==1`."""
    sha256: str
    """Covers its files, its dependencies' versions, and the files of those that are installed as editable."""

    @classmethod
    def of(cls, code: PackCode, distribution: metadata.Distribution | None) -> "NodeSource":
        needed = dict(_dependencies(distribution, set())) if distribution else {}
        libraries = {name: sorted(_top_level(each)) for name, each in needed.items()}
        versions = {
            name: [each.version, *map(files_digest, _editable(each))] for name, each in needed.items()
        }
        paths = tuple(sorted({str(path) for paths in libraries.values() for path in paths}))
        requirement = f"{distribution.name}=={distribution.version}" if distribution else "verbfleet"
        return cls(replace(code, libraries=paths), requirement, digest([code.sha256, versions]))


class PackNodes(NamedTuple):
    contracts: list[Contract]
    error: str | None = None


def read_nodes(source: NodeSource, sandbox: Sandbox, settings: Settings) -> list[Contract]:
    """Their contracts, once their self-tests have passed. Otherwise raises a Refusal that says why not."""
    code = source.code
    try:
        with sandbox.child(lambda: None, files_of=DEFAULT_SCOPE) as child:
            request: JsonObject = {
                "op": "pack_nodes",
                "payloads": [],
                "database": database_options(settings, child),
            }
            found: JsonObject = child.ask(Frame(request | {"pack": code.for_child})).header["nodes"]
    except Crashed as error:
        raise Refusal(f"importing {code.module} ended the sandbox: {error.message}") from None
    contracts = []
    for node_id, node in found.items():
        prefix = code.name.replace("-", "_") + "."
        if (
            not (node_id.startswith(prefix) and re.fullmatch(NODE_ID, node_id))
            or node_id in builtin_catalog()
        ):
            raise Refusal(f"the node id {node_id!r} must be new, and of the form {prefix}some_name")
        if node["failed"]:
            raise Refusal(f"{node_id} fails its self-test {'; '.join(node['failed'])}")
        contract = Contract.from_json(node["contract"])
        if any(port.port_type == "file" for port in (*contract.inputs, *contract.outputs)):
            raise Refusal(
                f"{node_id} has a `file` port; a pack's node takes a file as a dataset, records or text"
            )
        own = digest([source.sha256, contract.function_name])
        contracts.append(replace(contract, origin="pack", code_sha256=own, source_code=source.requirement))
    if not contracts:
        raise Refusal(f"{code.module} declares no node")
    return contracts


def _dependencies(
    distribution: metadata.Distribution, seen: set[str]
) -> Iterator[tuple[str, metadata.Distribution]]:
    """Those that are installed, at any depth. Only the pack's own extras count, and verbfleet does not."""
    is_pack = not seen
    for requirement in distribution.requires or ():
        name = re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()
        if name not in (*seen, "verbfleet") and (is_pack or "extra ==" not in requirement):
            seen.add(name)
            for found in list(metadata.distributions(name=name))[:1]:
                yield name, found
                yield from _dependencies(found, seen)


def _top_level(distribution: metadata.Distribution) -> set[Path]:
    names = {file.parts[0] for file in distribution.files or ()} - {"..", "__pycache__", "bin"}
    return {Path(str(distribution.locate_file(name))) for name in names} | set(_editable(distribution))


def _editable(distribution: metadata.Distribution) -> list[Path]:
    """The packages in the folders that its `.pth` files add."""
    lines = (
        line
        for file in distribution.files or ()
        if file.suffix == ".pth"
        for line in file.read_text("utf-8").splitlines()
    )
    folders = (Path(line) for line in lines if line.startswith("/"))
    return sorted(init.parent for folder in folders for init in folder.glob("*/__init__.py"))
