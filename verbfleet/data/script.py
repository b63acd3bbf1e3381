"""What makes an emitted module run by itself, as a function or as a script."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from verbfleet.data.ports import Outputs, from_json, to_json
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import StepFailure, collecting_notes

StepTable = Mapping[str, Callable[[Mapping[str, Any], Mapping[str, Any]], Outputs]]
EntryTable = Mapping[str, tuple[str, bool]]
"""The port type of each `step.port` entry, and whether it is required."""


def entry_named(key: str, entries: EntryTable) -> str:
    matches = [name for name in entries if key in (name, name.partition(".")[2])]
    if len(matches) != 1:
        raise StepFailure(f"input {key!r} must name exactly one of {', '.join(entries)}")
    return matches[0]


def entries_from_json(entries: EntryTable, inputs: Mapping[str, Any]) -> dict[str, Any]:
    named = {entry_named(key, entries): value for key, value in inputs.items()}
    return {name: from_json(value, entries[name][0]) for name, value in named.items()}


def run_steps(
    steps: StepTable, entries: EntryTable, terminals: Mapping[str, str], values: Mapping[str, Any]
) -> dict[str, Outputs]:
    if absent := [name for name, (_, required) in entries.items() if required and name not in values]:
        raise StepFailure(f"no input was given for {', '.join(absent)}")
    outputs: dict[str, Any] = {}
    for step_id, step in steps.items():
        try:
            outputs |= {f"{step_id}.{port}": value for port, value in step(values, outputs).items()}
        except StepFailure as failure:
            raise StepFailure(f"step {step_id!r}: {failure}") from None
    results: dict[str, Outputs] = {}
    for name, port_type in terminals.items():
        step_id, _, port = name.partition(".")
        results.setdefault(step_id, {})[port] = to_json(outputs[name], port_type)
    return results


def run_with_json(
    steps: StepTable, entries: EntryTable, terminals: Mapping[str, str], inputs: Mapping[str, Any]
) -> dict[str, Outputs]:
    return run_steps(steps, entries, terminals, entries_from_json(entries, inputs))


def run_as_script(
    steps: StepTable, entries: EntryTable, terminals: Mapping[str, str], decode_file: Callable[..., Any]
) -> None:
    parser = argparse.ArgumentParser(epilog=f"Ports: {', '.join(entries)}")
    parser.add_argument("-i", "--input", action="append", default=[], metavar="PORT=FILE")
    parser.add_argument("--inputs", type=Path, metavar="FILE.json", help="an object of values by port")
    arguments = parser.parse_args()
    try:
        with collecting_notes() as notes:
            values = entries_from_json(
                entries, json.loads(arguments.inputs.read_bytes()) if arguments.inputs else {}
            )
            for key, _, path in (binding.partition("=") for binding in arguments.input):
                name = entry_named(key, entries)
                values[name] = decode_file(
                    Path(path).read_bytes(), "auto", entries[name][0], max_bytes=1 << 30
                )
            results = run_steps(steps, entries, terminals, values)
    except (StepFailure, OSError, json.JSONDecodeError) as error:
        sys.exit(f"error: {error}")
    sys.stderr.writelines(f"warning: {text}\n" for text in notes)
    sys.stdout.buffer.write(json_text(results).encode())
