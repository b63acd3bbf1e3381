"""What makes an emitted module run by itself, as a function or as a script."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from verbfleet.data.ports import Outputs, from_json, to_json
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import StepFailure, collecting_notes


class Ports:
    """Makes the values at ports from JSON and files, and JSON from them."""

    def __init__(self, decode_file: Callable[..., Any] | None = None) -> None:
        self._decode_file = decode_file

    def opened(self) -> AbstractContextManager[None]:
        return nullcontext()

    def from_value(self, value: Any, port_type: str) -> Any:
        return from_json(value, port_type)

    def from_file(self, path: Path, port_type: str, encoding: str = "") -> Any:
        if self._decode_file is None:
            return from_json(json.loads(path.read_bytes()), port_type)
        return self._decode_file(path.read_bytes(), "auto", port_type, max_bytes=1 << 30, encoding=encoding)

    def to_value(self, value: Any, port_type: str) -> Any:
        return to_json(value, port_type)

    def to_printed(self, name: str, value: Any, port_type: str, folder: Path | None) -> Any:
        return to_json(value, port_type)


class Script(NamedTuple):
    steps: Mapping[str, Callable[[Mapping[str, Any], Mapping[str, Any]], Outputs]]
    entries: Mapping[str, tuple[str, bool, str]]
    """The port type of each `step.port` entry, whether it is required, and any declared encoding."""
    terminals: Mapping[str, str]
    ports: Ports

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Outputs]:
        with self.ports.opened():
            values = self._bind(inputs, self.ports.from_value)
            return self._execute(values, lambda _, value, port_type: self.ports.to_value(value, port_type))

    def main(self) -> None:
        parser = argparse.ArgumentParser(epilog=f"Ports: {', '.join(self.entries)}")
        parser.add_argument("-i", "--input", action="append", default=[], metavar="PORT=FILE")
        parser.add_argument("--inputs", type=Path, metavar="FILE.json", help="an object of values by port")
        parser.add_argument("--out", type=Path, metavar="DIR", help="where to save datasets, as Parquet")
        given = parser.parse_args()
        files = {key: Path(path) for key, _, path in (binding.partition("=") for binding in given.input)}
        try:
            with collecting_notes() as notes, self.ports.opened():
                values = self._bind(
                    json.loads(given.inputs.read_bytes()) if given.inputs else {}, self.ports.from_value
                )
                values |= self._bind(files, self.ports.from_file)
                results = self._execute(values, partial(self.ports.to_printed, folder=given.out))
        except (StepFailure, OSError, json.JSONDecodeError) as error:
            sys.exit(f"error: {error}")
        sys.stderr.writelines(f"warning: {text}\n" for text in notes)
        sys.stdout.buffer.write(json_text(results).encode())

    def _bind(self, inputs: Mapping[str, Any], make: Callable[..., Any]) -> dict[str, Any]:
        """A port's name alone will do where one step has it, or where it is a table that steps share."""
        values: dict[str, Any] = {}
        for key, given in inputs.items():
            names = [name for name in self.entries if key in (name, name.partition(".")[2])]
            names = names or [name for name in self.entries if name == f"{key}.file"]
            port_types = {self.entries[name][0] for name in names}
            if len(names) != 1 and port_types != {"dataset"}:
                raise StepFailure(f"input {key!r} must name exactly one of {', '.join(self.entries)}")
            port_type, _, encoding = self.entries[names[0]]
            declared = [encoding] if encoding and isinstance(given, Path) else []
            values |= dict.fromkeys(names, make(given, port_type, *declared))
        return values

    def _execute(self, values: Mapping[str, Any], give: Callable[[str, Any, str], Any]) -> dict[str, Outputs]:
        if absent := [
            name for name, (_, required, _) in self.entries.items() if required and name not in values
        ]:
            raise StepFailure(f"no input was given for {', '.join(absent)}")
        outputs: dict[str, Any] = {}
        for step_id, step in self.steps.items():
            try:
                outputs |= {f"{step_id}.{port}": value for port, value in step(values, outputs).items()}
            except StepFailure as failure:
                raise StepFailure(f"step {step_id!r}: {failure}") from None
        results: dict[str, Outputs] = {}
        for name, port_type in self.terminals.items():
            step_id, _, port = name.partition(".")
            results.setdefault(step_id, {})[port] = give(name, outputs[name], port_type)
        return results
