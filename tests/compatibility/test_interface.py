"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from tests.compatibility.interface import interface

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


def breaks(old, new):
    found = [f"{owner} is gone" for owner in old.keys() - new.keys()]
    for owner in old.keys() & new.keys():
        found += [f"{owner} has lost {member}" for member in old[owner].keys() - new[owner].keys()]
        needed = [member for member, required in new[owner].items() if required]
        found += [f"{owner} now needs {member}" for member in needed if not old[owner].get(member)]
    return sorted(found)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_all_that_a_release_offered_is_still_offered_and_needs_nothing_more(release):
    assert breaks(json.loads((release / "interface.json").read_text())["interface"], interface()) == []


def test_each_kind_of_break_is_noticed():
    old = {"gone": {}, "kept": {"lost": False, "optional": False, "relaxed": True}}
    new = {"added": {"x": True}, "kept": {"optional": True, "relaxed": False, "new": True, "extra": False}}
    assert breaks(old, new) == [
        "gone is gone",
        "kept has lost lost",
        "kept now needs new",
        "kept now needs optional",
    ]
