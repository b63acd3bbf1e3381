"""Runs an adopted node: one function `(inputs, params) -> outputs` on plain JSON values."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from verbfleet.data.ports import Outputs, from_json, kind_of, to_json
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import StepFailure


def adopted_node(
    source: str, function_name: str, input_types: Mapping[str, str], output_types: Mapping[str, str]
) -> Callable[[Mapping[str, Any], Mapping[str, Any]], Outputs]:
    def call(inputs: Mapping[str, Any], params: Mapping[str, Any]) -> Outputs:
        plain = {
            port: to_json(value, input_types[port]) for port, value in inputs.items() if value is not None
        }
        given = {name: value for name, value in params.items() if value is not None}
        # Copies and a fresh namespace, so that no call can leave anything behind for another step.
        arguments = json.loads(json.dumps([plain, given]))
        namespace: dict[str, Any] = {"__name__": function_name}
        try:
            exec(compile(source, function_name, "exec"), namespace)
            returned = namespace[function_name](*arguments)
        except MemoryError:
            raise
        except BaseException as error:
            raise StepFailure(f"{type(error).__name__}: {error}") from None
        return adopted_outputs(returned, output_types)

    return call


def adopted_outputs(returned: Any, output_types: Mapping[str, str]) -> Outputs:
    if not isinstance(returned, dict):
        raise StepFailure(f"the node returned {kind_of(returned)}, not an object of its outputs")
    if set(returned) != set(output_types):
        raise StepFailure(f"the node returned the ports {list(returned)}, but declares {list(output_types)}")
    outputs = {}
    for port, port_type in output_types.items():
        try:
            value = json.loads(json.dumps(returned[port], allow_nan=False))
            json_text(value).encode()
            outputs[port] = from_json(value, port_type)
        except (TypeError, ValueError, RecursionError, StepFailure) as error:
            raise StepFailure(f"output {port!r} is not valid: {error}") from None
    return outputs
