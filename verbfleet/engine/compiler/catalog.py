"""The nodes that a recipe may use. Contracts come from the pins file, so reading them loads no node code."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from verbfleet.schemas.canonical import digest
from verbfleet.schemas.contract import Contract

PACKAGE = Path(__file__).resolve().parents[2]
PINS_FILE = PACKAGE / "pins.json"

ParseQueries = Callable[[Sequence[str]], Mapping[str, dict[str, Any]]]


@cache
def pins() -> dict[str, Any]:
    document: dict[str, Any] = json.loads(PINS_FILE.read_bytes())
    return document


class Catalog(Mapping[str, Contract]):
    """Contracts by node id. Hashable, so that compiled plans can be remembered per catalog."""

    def __init__(
        self, contracts: Iterable[Contract], version: str = "", parse_queries: ParseQueries | None = None
    ) -> None:
        self.parse_queries = parse_queries
        """Says which tables and parameters queries name, and so which ports their steps have."""
        self._contracts = {contract.node_id: contract for contract in contracts}
        self._version = version or digest([contract.to_json() for contract in self._contracts.values()])

    def including(self, adopted: Iterable[Contract]) -> "Catalog":
        """An adopted node keeps its id even when a later release brings a built-in one of that name."""
        added = list(adopted)
        if not added:
            return self
        return Catalog([*self.values(), *added], digest([self._version, *(c.to_json() for c in added)]))

    def with_parser(self, parse_queries: ParseQueries) -> "Catalog":
        return Catalog(self._contracts.values(), self._version, parse_queries)

    def __getitem__(self, node_id: str) -> Contract:
        return self._contracts[node_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contracts)

    def __len__(self) -> int:
        return len(self._contracts)

    def __hash__(self) -> int:
        return hash(self._version)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Catalog) and other._version == self._version


@cache
def builtin_catalog() -> Catalog:
    return Catalog(map(Contract.from_json, pins()["nodes"].values()), pins()["tool_code"]["sha256"])
