import pytest

from verbfleet.engine.run.first_differences import first_differences
from verbfleet.schemas.canonical import canonical, pin_of
from verbfleet.schemas.outputs import Part, StoredPort

BLOBS = {}
ROWS = [{"id": n, "v": 1} for n in range(1, 2001)]


def in_parts(rows, size):
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    BLOBS.update({pin_of(canonical(part)): canonical(part) for part in parts})
    stored = [Part(pin=pin_of(canonical(part)), rows=len(part)) for part in parts]
    return StoredPort(port_type="records", size=1, rows=len(rows), parts=stored)


def whole(kind, value):
    return StoredPort(port_type=kind, size=1, value=value)


def places(old, new):
    found = first_differences(old, new, BLOBS.get)
    return [(pair.get("baseline_at"), pair.get("variant_at")) for pair in found["found"]], found["complete"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([*ROWS[:700], *ROWS[701:]], ([(701, None)], False)),
        ([*ROWS, {"id": 0}], ([(None, 2001)], True)),
        ([*ROWS[:-1], {"id": 2000, "v": True}], ([(2000, 2000)], True)),
        ([row | {"v": 1.5 if row["id"] == 1999 else 1.0} for row in ROWS], ([(1999, 1999)], True)),
        ([row | {"v": 2} for row in ROWS], ([(n, n) for n in range(1, 21)], False)),
    ],
)
def test_rows_are_aligned_whatever_their_parts(rows, expected):
    assert places(in_parts(ROWS, 300), in_parts(rows, 777)) == expected


def test_a_table_is_compared_by_its_rows():
    old, new = (whole("table", {"columns": ["id", "v"], "rows": rows}) for rows in (ROWS[:150], ROWS[1:151]))
    assert places(old, new) == ([(1, None), (None, 150)], True)


def test_a_long_line_is_shown_where_it_differs():
    old, new = (whole("text", f"title\n{'a' * 5000}{word}{'b' * 5000}") for word in ("OLD", "NEW"))
    (pair,) = first_differences(old, new, BLOBS.get)["found"]
    assert pair["variant_at"] == 2 and "aOLDb" in pair["baseline"] and "aNEWb" in pair["variant"]
    assert len(pair["variant"]) == 300
