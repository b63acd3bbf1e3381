"""Compares a step's outputs with those of the emitted module's version of it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import polars as pl

from verbfleet.data import codec
from verbfleet.data.calls import ENTRY, Json, call_node
from verbfleet.data.datasets.database import DATABASE, Database
from verbfleet.data.datasets.operations import (
    same_dataset,
)
from verbfleet.data.datasets.storage import head_of
from verbfleet.data.datasets.values import Dataset, InputFile
from verbfleet.data.ports import Outputs
from verbfleet.data.records.values import Records
from verbfleet.data.steps import StepFailure
from verbfleet.data.threads import WORTH_A_THREAD_ROWS

Verdict = Callable[[Outputs], Json]
"""Takes the step's own outputs. Says how far it was `proved`, and names the `differing` ports."""


class Prover:
    def __init__(self, library: bytes, wiring: bytes) -> None:
        self._emitted = dict(_library(library))
        exec(compile(wiring, "emitted wiring", "exec"), self._emitted)
        self._heads: dict[Dataset, Dataset] = {}

    def begin(
        self, step: Json, values: Json, inputs: Json, rows: int | None, pool: ThreadPoolExecutor
    ) -> Verdict:
        """Most steps leave a core idle some of the time, so a built-in one's proof starts beside it.

        `inputs` are the step's, converted. Past `rows`, datasets are proved on their heads.
        """

        def are_long(found: Json) -> bool:
            return any(rows and isinstance(value, Dataset) and value.rows > rows for value in found.values())

        def on_heads() -> Json:
            return {"proved": "head", "differing": self._differing_on_heads(step, inputs, rows or 0)}

        is_builtin = "inputs" not in step["node"]
        if are_long(inputs):
            early = pool.submit(self._in_own_database, DATABASE.get(), on_heads) if is_builtin else None
            return lambda _: (early and early.result()) or on_heads()
        theirs: Callable[[], Outputs | None] = partial(self._emitted_step, step["step_id"], values)
        if is_builtin and not step["conversions"] and any(map(_is_worth_a_thread, inputs.values())):
            theirs = pool.submit(theirs).result

        def verdict(ours: Outputs) -> Json:
            if are_long(ours) and any(isinstance(value, InputFile) for value in inputs.values()):
                return on_heads()
            return {"proved": True, "differing": _differing(ours, theirs(), step["port_types"])}

        return verdict

    def _in_own_database(self, main: Database, prove: Callable[[], Json]) -> Json | None:
        """A connection serves one thread. None if this small one does not suffice."""
        DATABASE.set(main.beside)
        try:
            return prove()
        except MemoryError:
            return None

    def _differing_on_heads(self, step: Json, inputs: Json, rows: int) -> list[str]:
        """A head may fail where the whole does not, as under `min_rows`. Then both versions must fail."""
        heads = {port: self._head(value, rows) for port, value in inputs.items()}
        theirs = self._emitted_step(
            step["step_id"], {step["inputs"][port]: value for port, value in heads.items()}
        )
        try:
            return _differing(call_node(step, heads), theirs, step["port_types"])
        except StepFailure:
            return [] if theirs is None else list(step["port_types"])

    def _head(self, value: Any, rows: int) -> Any:
        if isinstance(value, InputFile):
            return value._replace(head=rows)
        if not isinstance(value, Dataset) or value.rows <= rows:
            return value
        if value not in self._heads:
            self._heads[value] = head_of(DATABASE.get(), value, rows)
        return self._heads[value]

    def _emitted_step(self, step_id: str, values: Json) -> Outputs | None:
        entries = {
            name.removeprefix(ENTRY): value for name, value in values.items() if name.startswith(ENTRY)
        }
        if "DATABASE" in self._emitted:
            self._emitted["DATABASE"].set(DATABASE.get(None))
        try:
            outputs: Outputs = self._emitted["STEPS"][step_id](entries, values)
        except (self._emitted["StepFailure"], StepFailure):
            return None
        return outputs


def _differing(ours: Outputs, theirs: Outputs | None, port_types: dict[str, str]) -> list[str]:
    def agree(port: str, port_type: str) -> bool:
        assert theirs is not None
        if port_type == "dataset":
            return same_dataset(ours[port], theirs[port])
        return codec.identical(ours[port], theirs[port], port_type)

    return [port for port, port_type in port_types.items() if theirs is None or not agree(port, port_type)]


@lru_cache(maxsize=16)
def _library(source: bytes) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "emitted library", "exec"), namespace)
    return namespace


def _is_worth_a_thread(value: Any) -> bool:
    """Not a small value; nor a very long text, since reading one takes several times its size in memory."""
    if pl.thread_pool_size() == 1:
        return False
    if isinstance(value, str):
        return 2 << 20 <= len(value) <= 64 << 20
    return isinstance(value, Records) and value.height >= WORTH_A_THREAD_ROWS
