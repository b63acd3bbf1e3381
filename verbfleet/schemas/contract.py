"""What a node promises: its ports and parameters.

Plain dataclasses, because the sandbox and `verbfleet nodes` read them and should not wait for Pydantic.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

PortType = Literal["records", "table", "series", "text", "json", "metrics", "artifact", "dataset", "file"]
ParamType = Literal["int", "float", "str", "bool", "str_list", "str_map", "value"]
ParamFormat = Literal["column", "new_column", "regex", "numbers", "time_zone", "sql"]

TABULAR = ("dataset", "records", "table")
"""What a `dataset` port can be wired from."""


@dataclass(frozen=True)
class Port:
    name: str
    port_type: PortType
    description: str
    required: bool = True


@dataclass(frozen=True)
class Param:
    name: str
    param_type: ParamType
    description: str
    default: Any = None
    required: bool = False
    min_value: float | None = None
    max_value: float | None = None
    choices: tuple[str, ...] | None = None
    """The allowed values; for a list, of each item."""
    format: ParamFormat | None = None
    """What the text means. The compiler checks `regex`, `numbers` (comma-separated) and `time_zone`."""
    one_per: str | None = None
    """A list parameter that this one must match in length, unless it holds one value for all."""
    advanced: bool = False
    """Seldom needed, so editors tuck it away."""

    @property
    def allowed(self) -> str:
        """Its choices or bounds as a sentence, if it has any."""
        if self.choices:
            return f"One of {', '.join(map(json.dumps, self.choices))}."
        limits = (("at least", self.min_value), ("at most", self.max_value))
        bounds = " and ".join(f"{word} {bound:g}" for word, bound in limits if bound is not None)
        return f"{bounds.capitalize()}." if bounds else ""

    def as_text(self, value: Any) -> Any:
        """YAML makes numbers of `values: [2026]` and `quantiles: 0.5`, where a node takes text.

        A fraction stands for text only among values or numbers, since `1.50` has lost its last zero by now.
        """
        kinds: tuple[type, ...]
        if self.format == "numbers" and isinstance(value, list) and value:
            items = [self.as_text(item) for item in value]
            return ",".join(items) if all(isinstance(item, str) for item in items) else value
        if self.param_type == "str_list" and isinstance(value, list):
            kinds = (int, float, bool) if self.name == "values" else (int,)
            return [json.dumps(item) if type(item) in kinds else item for item in value]
        kinds = (int, float) if self.format == "numbers" else (int,)
        return json.dumps(value) if self.param_type == "str" and type(value) in kinds else value

    def cast(self, value: Any) -> Any:
        """A valid value as the node sees it. An integer for a float stays one only if no float equals it."""
        if self.param_type == "float" and value is not None:
            return value if float(value) != value else float(value)
        return self.as_text(value)


@dataclass(frozen=True)
class Contract:
    node_id: str
    summary: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    params: tuple[Param, ...]
    function_name: str
    code_sha256: str
    details: str = ""
    spdx_license: str = "MIT"
    origin: Literal["builtin", "adopted", "pack"] = "builtin"
    quarantined: bool = False
    source_code: str | None = None
    """An adopted node's source. For a pack's node, the requirement that installs it."""

    @property
    def category(self) -> str:
        return self.node_id.partition(".")[0]

    @property
    def takes_sql(self) -> bool:
        """Its input ports, and further parameters, are those that each step's query names."""
        return self.origin == "builtin" and any(param.format == "sql" for param in self.params)

    @property
    def signature(self) -> str:
        """One line that is enough to use the node in a recipe."""
        inputs = ", ".join(f"{p.name}:{p.port_type}{'' if p.required else '?'}" for p in self.inputs)
        outputs = ", ".join(f"{p.name}:{p.port_type}" for p in self.outputs)
        params = ", ".join(
            f"{p.name}:{p.param_type}" + ("" if p.required else f"={json.dumps(p.default)}")
            for p in self.params
        )
        return f"{self.node_id}({inputs}) [{params}] -> ({outputs}) # {self.summary}"

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        return document

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Contract":
        params = ({**p, "choices": tuple(p.get("choices") or ()) or None} for p in document["params"])
        parts: dict[str, Any] = {
            "inputs": tuple(Port(**port) for port in document["inputs"]),
            "outputs": tuple(Port(**port) for port in document["outputs"]),
            "params": tuple(Param(**param) for param in params),
        }
        return cls(**{**document, **parts})


def can_feed(output: PortType, port: PortType) -> bool:
    return (
        output == port
        or (port == "dataset" and output in TABULAR)
        or (output, port) == ("dataset", "records")
    )


def code_digest(source: str) -> str:
    """A node's `code_sha256`. Line ends, trailing spaces and surrounding blank lines do not count."""
    lines = [line.rstrip(" ") for line in source.replace("\r\n", "\n").split("\n")]
    return hashlib.sha256(("\n".join(lines).strip("\n") + "\n").encode()).hexdigest()
