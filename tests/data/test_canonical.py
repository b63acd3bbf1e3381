import json
import math
import random
import struct

import pytest

from tests.data.nodes.cases import NAMES, generated_rows
from tests.support.node_calls import cells, rendered
from verbfleet.data.canonical import render_parts
from verbfleet.data.ports import from_json, to_json
from verbfleet.data.steps import StepFailure
from verbfleet.schemas.canonical import canonical


def assert_renders_as_python(value, port_type):
    assert rendered(from_json(value, port_type), port_type) == canonical(value)


def test_floats_are_spelled_as_python_spells_them():
    r = random.Random(3)
    edges = [sign * 10.0**power for power in range(-323, 309) for sign in (1, -1)]
    floats = [0.0, -0.0, *edges, *(math.nextafter(edge, 0) for edge in edges)]
    floats += [2.0 ** r.randint(40, 53) + r.randrange(2**30) / 8 for _ in range(5000)]
    floats += filter(math.isfinite, struct.unpack("5000d", r.randbytes(40_000)))
    assert_renders_as_python(floats, "series")
    assert_renders_as_python(cells(*floats), "records")
    assert_renders_as_python([*floats, 1, -(2**53)], "series")


@pytest.mark.parametrize("size", [1, 1000, 10**6, 10**9, 10**15])
def test_rounded_floats_are_spelled_as_python_spells_them(size):
    r = random.Random(size)
    floats = [round(r.uniform(-size, size), r.randint(0, 6)) for _ in range(3000)]
    floats += [millionths / 1e6 for millionths in range(-1100, 1100)]
    assert_renders_as_python(floats, "series")
    assert_renders_as_python(cells(*floats), "records")
    assert_renders_as_python(cells(*floats, None, 7), "records")


def test_every_character_is_escaped_as_python_escapes_it():
    characters = [chr(code) for code in (*range(0x3000), 0xFEFF, 0xFFFF, 0x1F600, 0x10FFFF)]
    assert_renders_as_python(cells(*characters), "records")
    assert_renders_as_python(cells(*characters[0x5D:]), "records")


@pytest.mark.parametrize("seed", range(30))
def test_records_survive_being_held_by_column(seed):
    r = random.Random(seed)
    rows = generated_rows(r, [], r.sample(NAMES, r.randint(0, 5)), 150)
    assert_renders_as_python(rows, "records")
    assert canonical(to_json(from_json(rows, "records"), "records")) == canonical(rows)


@pytest.mark.parametrize(
    ("port_type", "value"),
    [("series", list(range(120_001))), ("records", cells(*range(120_001)))],
    ids=["series", "records"],
)
def test_a_long_value_comes_in_order_in_complete_arrays(port_type, value):
    parts = [
        (count, json.loads(data)) for count, data in render_parts(from_json(value, port_type), port_type)
    ]
    assert all(count == len(items) <= 50_000 for count, items in parts)
    assert [item for _, items in parts for item in items] == value


def test_an_empty_value_and_a_plain_one_come_in_one_part():
    assert list(render_parts(from_json([], "records"), "records")) == [(0, b"[]")]
    assert list(render_parts({"b": 2.0, "a": "é"}, "metrics")) == [(0, '{"a":"é","b":2.0}'.encode())]


@pytest.mark.parametrize(
    ("value", "port_type", "message"),
    [
        ("a,b", "records", "takes a list of objects, not a string"),
        ([{}, 3], "records", "item 2 is a number"),
        ([1, True], "series", "item 2 is a boolean"),
        ({"columns": ["a"], "rows": [[1]]}, "table", "'rows' is a list of objects"),
        ({"rows": []}, "table", "'columns' is a list of names"),
    ],
)
def test_a_value_of_the_wrong_shape_is_refused(value, port_type, message):
    with pytest.raises(StepFailure, match=message):
        from_json(value, port_type)
