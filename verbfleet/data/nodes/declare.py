"""How a node is declared: one function, with its contract and self-tests beside it."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from verbfleet.data.datasets.script import DatasetPorts
from verbfleet.data.ports import Outputs
from verbfleet.data.steps import StepFailure
from verbfleet.schemas.canonical import canonical
from verbfleet.schemas.contract import Contract, Param, Port, code_digest

F = TypeVar("F", bound=Callable[..., Outputs])


@dataclass(frozen=True)
class SelfTest:
    """Inputs and the exact value of every output, all as JSON."""

    name: str
    inputs: Mapping[str, Any]
    expected: Mapping[str, Any]
    params: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Node:
    node_id: str
    function: Callable[..., Outputs]
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    params: Sequence[Param]
    tests: Sequence[SelfTest]

    @cached_property
    def contract(self) -> Contract:
        summary, _, details = inspect.cleandoc(self.function.__doc__ or "").partition("\n\n")
        return Contract(
            node_id=self.node_id,
            summary=" ".join(summary.split()),
            details=details,
            inputs=tuple(self.inputs),
            outputs=tuple(self.outputs),
            params=tuple(self.params),
            function_name=self.function.__name__,
            code_sha256=code_digest(inspect.getsource(self.function)),
        )

    def call_with_json(self, inputs: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
        """Run the node on JSON values, with defaults for the parameters not given."""
        ports = DatasetPorts()
        values = {
            p.name: ports.from_value(inputs[p.name], p.port_type) for p in self.inputs if p.name in inputs
        }
        resolved = {p.name: p.cast(params.get(p.name, p.default)) for p in self.params}
        outputs = self.function(**values, **resolved)
        return {port.name: ports.to_value(outputs[port.name], port.port_type) for port in self.outputs}

    @property
    def needs_files(self) -> bool:
        return any(port.port_type == "dataset" for port in (*self.inputs, *self.outputs))

    def passes(self, test: SelfTest) -> bool:
        try:
            return canonical(self.call_with_json(test.inputs, test.params)) == canonical(test.expected)
        except StepFailure:
            return False


_declared: dict[str, Node] = {}
DATASET_FORMS: dict[str, Callable[..., Outputs]] = {}


def node(
    node_id: str,
    *,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    params: Sequence[Param] = (),
    tests: Sequence[SelfTest],
) -> Callable[[F], F]:
    """Declare a function as a node.

    It takes its input ports and parameters by keyword and returns its outputs by port. The first paragraph
    of its docstring is the catalog's summary; the rest goes into the node reference.
    """

    def declare(function: F) -> F:
        declared = Node(node_id, function, inputs, outputs, params, tests)
        if function.__module__.startswith("verbfleet."):
            _declared[node_id] = declared
        else:  # A pack's node is found in its module.
            function.__node__ = declared  # type: ignore[attr-defined]
        return function

    return declare


def dataset_form(node_id: str) -> Callable[[F], F]:
    """Declare what a node does when its rows come from a dataset. Its `records` ports are then datasets."""

    def declare(function: F) -> F:
        DATASET_FORMS[node_id] = function
        return function

    return declare


def params_of(function: Callable[..., Outputs]) -> Sequence[Param]:
    return next(node.params for node in _declared.values() if node.function is function)


def node_function(node_id: str, name: str) -> Callable[..., Outputs]:
    function = builtin_nodes()[node_id].function
    return function if function.__name__ == name else DATASET_FORMS[node_id]


@cache
def builtin_nodes() -> dict[str, Node]:
    package = importlib.import_module("verbfleet.data.nodes")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"verbfleet.data.nodes.{module.name}")
    return dict(sorted(_declared.items()))
