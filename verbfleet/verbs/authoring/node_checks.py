"""What a proposal must pass, and a review runs again: a sound contract, sound tests, and the tests."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from verbfleet.engine.compiler.params import param_faults, value_problem
from verbfleet.sandbox.process import Pulse, SandboxProcess
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.base import clip
from verbfleet.schemas.contract import Contract, Param, Port
from verbfleet.schemas.proposal import NodeDraft, NodeTest
from verbfleet.verbs.authoring.node_tester import Call, NodeTester, failure, misfit, step_of


@dataclass(frozen=True)
class Results:
    calls: list[Call]
    failures: list[str]
    """One for each test that failed."""

    @property
    def passed(self) -> int:
        return len(self.calls) - len(self.failures)


def contract_faults(draft: NodeDraft) -> Iterator[str]:
    node = draft.contract()
    names = {
        "input": [port.name for port in node.inputs],
        "output": [port.name for port in node.outputs],
        "parameter": [param.name for param in node.params],
        "test": [case.name for case in draft.test_cases],
    }
    for kind, given in names.items():
        yield from (f"{n} {kind}s are named {name!r}" for name, n in Counter(given).items() if n > 1)
    for param in node.params:
        if problem := _param_problem(param):
            yield f"parameter {param.name!r}: {problem}"
    for case in draft.test_cases:
        yield from (f"test {case.name!r}: {fault}" for fault in _case_faults(node, case))
    if not any(case.expected for case in draft.test_cases):
        yield "no test has `expected` values; at least one must give an output's exact value"


def _param_problem(param: Param) -> str | None:
    numeric = param.param_type in ("int", "float")
    if param.choices and param.param_type not in ("str", "str_list"):
        return "only text can have choices"
    if not numeric and (param.min_value, param.max_value) != (None, None):
        return "only a number can have bounds"
    if param.min_value is not None and param.max_value is not None and param.min_value > param.max_value:
        return "min_value is above max_value"
    if param.default is not None and (problem := value_problem(param, param.default)):
        return f"its default {problem}"
    return None


def _case_faults(node: Contract, case: NodeTest) -> Iterator[str]:
    for side, ports, named in (
        ("input", node.inputs, case.inputs),
        ("output", node.outputs, [*case.expected, *case.expected_ports]),
    ):
        known = {port.name for port in ports}
        yield from (f"the node has no {side} {clip(name, 64)!r}" for name in named if name not in known)
    for port in node.inputs:
        if port.required and port.name not in case.inputs:
            yield f"the input {port.name!r} is missing"
    for fault in param_faults(step_of(node, case), node):
        yield fault.message.removeprefix("step 'test': ")


def run_tests(draft: NodeDraft, sandbox: Sandbox, pulse: Pulse) -> Results:
    """Only for a draft with no contract faults. Raises LimitExceeded if a test passes one of its limits."""
    node = draft.contract()
    with NodeTester(node, sandbox, pulse) as tester:
        calls = [tester.call(case) for case in draft.test_cases]
    failures = []
    with sandbox.child(pulse) as standing:
        for case, call in zip(draft.test_cases, calls, strict=True):
            cause = (
                _port_misfit(standing, "input", node.inputs, case.inputs)
                or failure(node, case, call)
                or _port_misfit(standing, "output", node.outputs, call.outputs)
            )
            if cause:
                failures.append(f"test {case.name!r} failed: {cause}")
    return Results(calls, failures)


def _port_misfit(
    standing: SandboxProcess, side: str, ports: tuple[Port, ...], values: dict[str, object]
) -> str | None:
    for port in ports:
        if port.name in values and (cause := misfit(standing, values[port.name], port.port_type)):
            return f"{side} {port.name!r}: {cause}"
    return None
