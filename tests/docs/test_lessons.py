"""The first lesson, and the examples that lead the guides, as they are printed."""

import csv
import json
import re
import shlex
from collections import Counter

import pytest

from tests.docs.test_manual import blocks
from tests.support.commands import commands_in
from tests.support.reference import ROOT

LESSON = "docs/start/first-recipe.md"


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a block's commands, and returns what they printed. `JOB` is the newest job."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    command = commands_in(tmp_path, monkeypatch, capsys)

    def run(block):
        printed = ""
        for line in filter(None, block.splitlines()):
            if "JOB" in line:
                line = line.replace("JOB", json.loads(command("jobs", "--json").stdout)[0]["id"])
            line, _, target = line.partition(" > ")
            done = command(*shlex.split(line, comments=True)[1:])
            assert done.returncode == 0, (line, done.stderr)
            printed += done.stdout
            if target:
                (tmp_path / target.strip()).write_text(done.stdout)
        return printed

    return run


def test_the_first_lesson_and_then_receipts_and_exports(follow, tmp_path):
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', (ROOT / LESSON).read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    asked, _, changed, named, _ = map(follow, blocks(LESSON, "sh"))
    assert re.search(r"2012 +1226.0", asked) and "wet-days@1" in named
    assert re.search(r"no_repeats +validate.query +reused", changed) and "4 rows changed" in changed
    with (ROOT / "examples/rainfall/seattle-weather.csv").open() as file:
        wet = Counter(row["date"][:4] for row in csv.DictReader(file) if float(row["precipitation"]) >= 1)
    with (tmp_path / "results/yearly.rows.csv").open(encoding="utf-8-sig") as file:
        assert {row["year"]: int(row["days"]) for row in csv.DictReader(file)} == wet
    assert (tmp_path / "results/chart.chart.png").read_bytes().startswith(b"\x89PNG")

    follow(blocks("docs/guides/receipts.md", "sh")[0])
    assert "Count the days on which it rained" in follow(blocks("docs/guides/exports.md", "sh")[0])
    assert "format.chart" in (tmp_path / "case.html").read_text()


def test_the_guide_to_growing_the_catalog(follow, tmp_path):
    page = "docs/guides/growing-the-catalog.md"
    (tmp_path / "slug.yaml").write_text(blocks(page, "yaml")[0])
    printed = ""
    for line in blocks(page, "sh")[0].splitlines():
        for name in ("proposal", "review"):
            if name.upper() in line:
                line = line.replace(
                    name.upper(), json.loads((tmp_path / f"{name}.json").read_text())["result_pin"]
                )
        printed = follow(line)
    assert "Add a column with a text's slug." in printed
