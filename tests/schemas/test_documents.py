import pytest

from verbfleet.errors import Refusal
from verbfleet.schemas.documents import parse_document

LIMIT = 1 << 20


def test_yaml_scalars_mean_what_they_would_in_json():
    text = b"{a: no, on: 007, c: 1e-9, d: 2024-01-02, e: 1:30, f: true, g: -3, h: null, i: 1_000, j: 2.0}"
    assert parse_document(text, "recipe.yaml", LIMIT) == {
        "a": "no",
        "on": "007",
        "c": 1e-9,
        "d": "2024-01-02",
        "e": "1:30",
        "f": True,
        "g": -3,
        "h": None,
        "i": "1_000",
        "j": 2.0,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("r.json", '{"a": "é"}'), ("r.yml", "a: é\r\n"), ("r", '{"a": "é"}')]
)
def test_a_byte_order_mark_is_understood(name, text, encoding):
    assert parse_document(text.encode(encoding), name, LIMIT) == {"a": "é"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.json", '{"a": 1,\n}', "line"),
        ("r.json", '{"a": 1, "a": 2}', "'a' twice"),
        ("r.json", '{"a": NaN}', "holds nan"),
        ("r.json", '{"a": 1e999}', "holds inf"),
        ("r.json", '"\\ud800"', "surrogate"),
        ("r.json", "[" * 65 + "]" * 65, "more than 64 levels"),
        ("r.json", "[" * 100_000, "more than 64 levels"),
        ("r.json", " " * (LIMIT + 1), "larger than"),
        ("r.yaml", "a: 1\na: 2\n", "line 2 is not valid YAML: the key 'a' is repeated"),
        ("r.yaml", "a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("r.yaml", "1: a", "key that is not text"),
        ("r.yaml", "&a [*a]", "contains itself"),
        ("r.yaml", BOMB, "expands to more than"),
        ("r.yaml", "", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_be_misread_is_refused(name, text, said):
    with pytest.raises(Refusal) as caught:
        parse_document(text.encode(), name, LIMIT)
    assert said in caught.value.message


def test_the_nesting_limit_itself_is_allowed():
    assert parse_document(b"[" * 64 + b"]" * 64, "r.json", LIMIT)
