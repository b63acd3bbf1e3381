import re
import shlex
import shutil

import pytest

from tests.support.copies import Installation
from tests.support.reference import ROOT
from verbfleet.engine.compiler.diagnostics import REPAIRS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("verbfleet ", "python "))]


def perform(here, command):
    done = here.cli(*command[1:]) if command[0] == "verbfleet" else here.python(*command[1:])
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readmes_commands_work(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run, compare = (perform(Installation(tmp_path), command) for command in commands("README.md"))
    assert (
        re.search(r"2015 +12 +284.5 +24 +25.0", run) and (tmp_path / "results/wettest.rows.parquet").exists()
    )
    assert "4 rows changed" in compare
    assert blocks("README.md", "yaml")[0] in (ROOT / "examples/rainfall/recipe.yaml").read_text()


def test_the_recipe_guide_works_from_top_to_bottom(tmp_path):
    (tmp_path / "slow.yaml").write_text(blocks("docs/guides/recipes.md", "yaml")[0])
    (tmp_path / "requests.csv").write_text("service,latency_ms\nsearch,700\nsearch,300\nlogin,20\n")
    *_, printed = (perform(Installation(tmp_path), command) for command in commands("docs/guides/recipes.md"))
    assert "| search | 1 | 700.0 | 700.0 | 700.0 |" in printed
    assert printed == (tmp_path / "results/outputs.json").read_text()


def test_the_recipe_guide_explains_every_compiler_code():
    guide = (ROOT / "docs/guides/recipes.md").read_text()
    assert [code for code in REPAIRS if f"`{code}`" not in guide] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
