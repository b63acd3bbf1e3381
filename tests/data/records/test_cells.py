import itertools
import random

import polars as pl
import pytest

from tests.support.reading import model_typing
from verbfleet.data.records.cells import type_cells, typed_records

EDGES = [
    *("9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"),
    *("1e19", "7E999", "1e-999", "inf", "-Infinity", "-nan", "NaN", "N/A", "none", "", None),
    *("3_14", "0x1F", " 1", "1\n", "\uff11", "1d5", "1f", "0.1", "-0.0", "12", "+4412345", "0042"),
]


def typed(cells):
    return type_cells(pl.Series(cells, dtype=pl.String)).to_list()


def test_every_short_spelling_is_a_number_only_if_the_pattern_says_so():
    spellings = [
        "".join(parts) for size in (1, 2, 3, 4) for parts in itertools.product("01-+.e", repeat=size)
    ]
    for spelling in spellings + EDGES:
        cells = ["1"] * 20 + [spelling]
        assert repr(typed(cells)) == repr(model_typing(cells)), spelling


def test_generated_columns_are_typed_as_the_model_types_them():
    generator = random.Random(1)
    for _ in range(500):
        cells = generator.choices(
            generator.sample(EDGES, generator.randint(1, 4)), k=generator.randint(0, 30)
        )
        assert repr(typed(cells)) == repr(model_typing(cells)), cells


@pytest.mark.parametrize(
    ("cells", "example"),
    [
        (["2.5", "3.1", "NA", "3.1", "3.10"], "3.1 and 3.10"),
        (["12e3", "12000"], "12e3 and 12000"),
        (["0", "-0"], "0 and -0"),
        (["0.0", "-0.0"], "0.0 and -0.0"),
        (["0.5", "9007199254740992", "9007199254740993"], "9007199254740992 and 9007199254740993"),
        (["3.10", "3.10", "NA", "null", None], None),
        (["3.1", "3.10", "beta"], None),
    ],
)
def test_cells_that_typing_makes_equal_are_remembered(cells, example):
    assert typed_records({"v": pl.Series(cells)}, len(cells)).collisions.get("v") == example
