"""Runs a proposed function on its test cases, in a fresh sandbox, and judges what came back."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from verbfleet.engine.compiler.params import resolve_params
from verbfleet.engine.run.executor_client import shape_of
from verbfleet.errors import Crashed, Refusal
from verbfleet.sandbox.process import NodeFailure, Pulse, SandboxProcess, safe_text
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import compact, parse_json
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.proposal import NodeTest
from verbfleet.schemas.recipe import Step

TEST_SECONDS = 5.0
TEST_OUTPUT_BYTES = 8 << 20


class LimitExceeded(Refusal):
    """The function took too long, or needed too much."""


@dataclass(frozen=True)
class Call:
    outputs: Any = None
    error: str | None = None
    mutated: bool = False
    seconds: float = 0


class NodeTester(ExitStack):
    """Calls a proposed node in one sandbox, which is replaced when a call crashes it or passes a limit."""

    def __init__(self, node: Contract, sandbox: Sandbox, pulse: Pulse, hash_seed: int = 0) -> None:
        super().__init__()
        self._node = node
        self._sandbox = sandbox
        self._job_pulse = pulse
        self._hash_seed = hash_seed
        self._child: SandboxProcess | None = None
        self._allowed = self._started = math.inf

    def call(self, case: NodeTest, source: str | None = None, seconds: float | None = None) -> Call:
        params = resolve_params(step_of(self._node, case), self._node)
        request = {
            "source": source or self._node.source_code,
            "function": self._node.function_name,
            "inputs": case.inputs,
            "params": {name: value for name, value in params.items() if value is not None},
        }
        child = self._ready_child()
        self._allowed, self._started = seconds or TEST_SECONDS, time.monotonic()
        try:
            return _call_in(child.ask(Frame(request)), time.monotonic() - self._started)
        except Crashed as crash:
            return Call(error=crash.message)
        except Refusal as refusal:
            self._job_pulse()  # The job's own time may be what ran out.
            raise LimitExceeded(f"test {case.name!r}: {refusal.message}", code=refusal.code) from None
        finally:
            self._started = math.inf

    def _ready_child(self) -> SandboxProcess:
        if self._child is None or not self._child.reusable:
            self.close()
            child = self.enter_context(
                self._sandbox.fresh_child(self._pulse, "sandbox.function_server", self._hash_seed)
            )
            if child.limits.output_bytes > TEST_OUTPUT_BYTES:
                child.limits = replace(
                    child.limits, output_bytes=TEST_OUTPUT_BYTES, output_bound="for a test"
                )
            self._child = child
        return self._child

    def _pulse(self) -> None:
        self._job_pulse()
        if time.monotonic() - self._started > self._allowed:
            raise Refusal(f"the node ran for more than {self._allowed:g} s", code="time_limit_exceeded")


def _call_in(reply: Frame, seconds: float) -> Call:
    if "error" in reply.header:
        return Call(error=safe_text(reply.header["error"], 550))
    try:
        outputs = parse_json(b"".join(reply.payloads), "what it returned")
    except Refusal as refusal:
        return Call(error=safe_text(refusal.message, 550))
    return Call(outputs, None, bool(reply.header.get("mutated")), seconds)


def step_of(node: Contract, case: NodeTest) -> Step:
    return Step(step_id="test", node_id=node.node_id, params=case.params)


def failure(node: Contract, case: NodeTest, call: Call) -> str | None:
    """Why the test failed, if it did."""
    declared = [port.name for port in node.outputs]
    if call.error:
        return call.error
    if not isinstance(call.outputs, dict) or set(call.outputs) != set(declared):
        returned = list(call.outputs) if isinstance(call.outputs, dict) else call.outputs
        return f"it must return an object with the ports {_shown(declared)}, not {_shown(returned)}"
    differences = (_difference(port, value, call.outputs[port]) for port, value in case.expected.items())
    return next(filter(None, differences), None)


def misfit(standing: SandboxProcess, value: Any, port_type: str) -> str | None:
    """Why a run would refuse this value at such a port. Only data goes to the standing sandbox."""
    try:
        shape_of(standing, compact(value), port_type, "value", {})
    except NodeFailure as refusal:
        return refusal.message
    return None


def _difference(path: str, expected: Any, found: Any) -> str | None:
    """As JSON sees it: 1 and 1.0 are one number, and true is no number."""
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        parts = [(f"{path}.{key}", value, found[key]) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        parts = [(f"{path}[{index}]", value, found[index]) for index, value in enumerate(expected)]
    elif expected == found and isinstance(expected, bool) == isinstance(found, bool):
        return None
    else:
        return f"{clip(path, 100)} is {_shown(found)}, but the test expects {_shown(expected)}"
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _shown(value: Any) -> str:
    return clip(compact(value).decode(), 180)
