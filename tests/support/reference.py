"""Things a test needs that may be absent: reference files and installed programs."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    """Skip the test, or fail it in CI, where everything must be present."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        missing(f"the reference file ../shared/{relative} is absent")
    return path


@cache
def pack():
    return json.loads(shared("pack/code-composition.json").read_text())


def pack_noun(slug):
    return next(noun["value"] for noun in pack()["nouns"] if noun["slug"] == slug)
