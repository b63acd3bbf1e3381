"""Reads a recipe, a request or an answer from a JSON or YAML file. A `.sql` file is a recipe too."""

import json
import re
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml

from verbfleet.errors import Refusal, TooLarge, file_errors
from verbfleet.schemas.canonical import parse_json, require_json

MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 200_000


def read_document(path: Path, max_bytes: int) -> Any:
    """A JSON or YAML file, as the `verbfleet` command reads one: `no` and `007` stay text."""
    with file_errors("read", path), path.open("rb") as file:
        data = file.read(max_bytes + 1)
    return parse_document(data, str(path), max_bytes)


def parse_document(data: bytes, name: str, max_bytes: int) -> Any:
    """YAML if the name says so, or if it says nothing and the text does not open like JSON."""
    if name.lower().endswith(".sql"):
        return _query_recipe(data, name, min(max_bytes, MAX_YAML_BYTES))
    opens_like_json = data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in (b"{", b"[")
    suffix = Path(name).suffix.lower()
    is_yaml = suffix in (".yaml", ".yml") or not (suffix == ".json" or opens_like_json)
    if len(data) > (limit := min(max_bytes, MAX_YAML_BYTES) if is_yaml else max_bytes):
        raise TooLarge(f"{name} is larger than {limit:,} bytes")
    return _parse_yaml(data, name) if is_yaml else parse_json(data, name)


def _query_recipe(data: bytes, name: str, limit: int) -> dict[str, Any]:
    """A recipe of one step, called `query`."""
    if len(data) > limit:
        raise TooLarge(f"{name} is larger than {limit:,} bytes")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Refusal(f"{name} is not UTF-8 text (see byte {error.start:,}); save it as UTF-8") from None
    title = Path(name).stem[:120]
    step = {"step_id": "query", "sql": text.replace("\r\n", "\n")}
    return {
        "recipe_id": title,
        "title": title,
        "goal": f"Run the query in {Path(name).name}.",
        "steps": [step],
    }


class _Loader(yaml.SafeLoader):
    """Reads scalars as JSON would. YAML 1.1 would make `no` false, `007` seven and `1e-9` text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def _parse_yaml(data: bytes, name: str) -> Any:
    @cache
    def expanded_size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value) // 40
        children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        return 1 + sum(map(expanded_size, children))

    try:
        loader = _Loader(data)
        root = loader.get_single_node()
        if root is None:
            raise Refusal(f"{name} is empty")
        if expanded_size(root) > MAX_YAML_VALUES:
            raise TooLarge(f"{name} expands to more than {MAX_YAML_VALUES:,} values")
        document = loader.construct_document(root)
    except RecursionError:
        raise TooLarge(f"{name} is nested too deeply, or an alias in it contains itself") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refusal(f"{name}{line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Refusal(f"{name} is not valid YAML: {' '.join(str(error).split())}") from None
    require_json(document, name)
    return document
