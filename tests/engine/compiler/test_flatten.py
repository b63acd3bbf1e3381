"""Node authors write ordinary modules: names may repeat, and imports may take an alias."""

import pytest

from scripts.pins import logic_digest
from verbfleet.engine.compiler import sources
from verbfleet.engine.compiler.flatten import flatten
from verbfleet.engine.compiler.sources import Symbol

MODULES = {
    "metric": """
from datetime import date
SCALE = 10
def scaled(x):
    return x * SCALE  # Metres.
def year():
    return date(2020, 1, 1).year
def unused():
    pass
""",
    "imperial": """
import math as maths
SCALE = 3
def date():
    return "a fruit"
def scaled(x, by=SCALE):
    return f"{maths.floor(x * by)} {date()} {SCALE}"
def sum(x):
    return "not the builtin"
""",
    "node": """
from verbfleet.toy import imperial
from verbfleet.toy.metric import scaled as in_metres, year
def convert(x, SCALE=1):
    scaled = in_metres(x) * SCALE
    return [scaled, imperial.scaled(x), year(), imperial.sum(x), sum([x, x])]
""",
}
ROOT = Symbol("verbfleet.toy.node", "convert")


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(old="", new=""):
        sources._names.cache_clear()
        for name, text in MODULES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))

    folder = tmp_path / "verbfleet" / "toy"
    folder.mkdir(parents=True)
    monkeypatch.setattr(sources, "PACKAGE", folder.parent)
    yield write
    sources._names.cache_clear()


def test_repeated_names_and_aliases_keep_their_meaning(write):
    write()
    source, namespace = flatten(frozenset({ROOT})).source, {}
    exec(source, namespace)
    assert namespace["convert"](2.5) == [25, "7 a fruit 3", 2020, "not the builtin", 5]
    assert "unused" not in source


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("# Metres.", "# Other words.", True),
        ("def year():", 'def year():\n    """A docstring."""', True),
        ("    pass", "    return 1", True),
        ("SCALE = 10", "SCALE = 10.0", False),
        ("import math as", "import cmath as", False),
    ],
)
def test_a_digest_covers_the_logic_that_is_used_and_nothing_else(write, old, new, same):
    write()
    before = logic_digest([ROOT])
    write(old, new)
    assert (logic_digest([ROOT]) == before) == same
