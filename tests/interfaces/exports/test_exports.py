import json
import re
import subprocess

import pytest
from jsonschema import Draft202012Validator
from markdown_it import MarkdownIt

from tests.support.console import MARKUP, SALES, Tags, report_recipe, settled
from tests.support.fleet import VERBFLEET, environment
from tests.support.reference import shared
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import Refusal
from verbfleet.interfaces.exports.html import case_page
from verbfleet.interfaces.exports.procedure import case_data
from verbfleet.interfaces.exports.run import RunRecord
from verbfleet.interfaces.exports.runbook import runbook
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(Settings(home=tmp_path_factory.mktemp("exports"))) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(json.loads(shared("formats/procedure-case-data.schema.json").read_text()))


@pytest.fixture
def record(fleet):
    def of(recipe, inputs=None):
        service = fleet.service(actor="analyst")
        return RunRecord(settled(service, "run-recipe", {"recipe": recipe, "inputs": inputs}), service)

    return of


def full_case():
    """Valid case data that uses every field. Each free text is numbered, and ends in markup."""
    texts = []

    def text():
        texts.append(f"text {len(texts)} {MARKUP.replace('/', '')}")
        return texts[-1]

    def fields(names):
        return {name: text() for name in names.split()}

    def item():
        return fields("substance form type name value anchor inferred_reason") | {"inferred": True}

    def step(step_id, kind, inputs=1, outputs=1, **more):
        return {
            **fields("via intent action"),
            "id": step_id,
            "kind": kind,
            "effect": "后期",
            "feature": "人工",
            "focus": ["via", "in-type-0"],
            "instruction": [["directive", text()], ["memo", text()]],
            "inputs": [item() for _ in range(inputs)],
            "outputs": [item() for _ in range(outputs)],
            "inferred_marks": {text(): text()},
            **more,
        }

    def atom(step_id, **more):
        return step(step_id, "atom", **fields("parent_step name key_dim key_value"), **more)

    block = {
        "id": "s2",
        "kind": "block",
        "via": "-",
        "feature": "-",
        "control": "遍历",
        "inputs": [],
        "outputs": [],
    }
    procedure = {
        **fields("id name purpose category platform author"),
        "declarations": {
            "inputs": [fields("type name default desc")],
            "resources": [fields("type name default desc")],
            "returns": fields("type note"),
        },
        "type_registry": {text(): fields("extends desc")},
        "steps": [
            step("s1", "step", 3, 2, atoms=[atom("a1", atoms=[atom("a2")])]),
            block | {"intent": f"{{control:each}} of {{out-type:{text()}}}"},
            step("s2.1", "nested", group="s2"),
            step("s2.1.1", "nested", group="s2.1"),
        ],
        "return_row": fields("arrow text"),
    }
    source = fields("platform author date title excerpt body_text cover_image") | {"url": "javascript:x()"}
    return {**fields("page_title case_id"), "source": source, "procedures": [procedure]}, texts


@pytest.mark.parametrize("recipe_id", bundled_recipes())
def test_a_run_is_valid_case_data_whose_anchors_follow_the_edges(record, validator, recipe_id):
    run = record(recipe_id)
    case = case_data(run)
    validator.validate(case)
    steps = case["procedures"][0]["steps"]
    made = {f"← {step['id']}.{o['name'].split('.')[1]}": o for step in steps for o in step["outputs"]}
    wired = [(step, item) for step in steps for item in step["inputs"] if item["anchor"] != "← 工序输入"]
    assert len(steps) == len(run.recipe.steps) and len(wired) == len(run.recipe.edges)
    for step, item in wired:
        assert made[item["anchor"]]["name"] == item["name"]
        assert step["id"] in re.findall(r"s\d+", made[item["anchor"]]["anchor"])
    rows = sum(max(len(step["inputs"]), len(step["outputs"])) for step in steps)
    assert len(Tags(case_page(case)).named("tr")) == rows + 3


def test_a_failed_run_is_exported_as_far_as_it_got(record, validator):
    run = record(report_recipe(group="regin"), {"raw_csv": SALES})
    case = case_data(run)
    validator.validate(case)
    steps = case["procedures"][0]["steps"]
    assert [step["instruction"][-1][1] for step in steps[2:]] == ["Failed", "Not run"]
    assert steps[1]["outputs"][0]["value"] == "<3 rows>"
    assert "**The run stopped here**: there is no column 'regin'" in runbook(run)


def test_any_valid_case_data_is_shown_in_full_and_as_text(validator):
    case, texts = full_case()
    validator.validate(case)
    html = case_page(case)
    page = Tags(html)
    page.require_inert()
    assert [text for text in texts if text not in page.text] == [] and "javascript:x()" in page.text
    assert not any({"href", "src"} & set(attributes) for _, attributes in page.tags) and "url(" not in html
    assert [body["class"] for body in page.named("tbody")] == [
        *("step depth-0", "atom depth-1", "atom depth-2", "block depth-0", "nested depth-1", "nested depth-2")
    ]
    assert len(page.named("tr")) == 2 + (3 + 5) + 1


def test_the_least_case_data_renders_and_less_is_refused(validator):
    case, _ = full_case()
    procedure = case["procedures"][0] | {"steps": []}
    del procedure["return_row"], procedure["type_registry"]
    case |= {"case_id": 5.0, "procedures": [procedure, procedure]}
    validator.validate(case)
    assert len(Tags(case_page(case)).named("table")) == 2
    del procedure["purpose"]
    with pytest.raises(Refusal, match=r"procedures\[0\].purpose' is required"):
        case_page(case)


def test_a_runbook_tells_goal_inputs_steps_and_results_and_nothing_of_the_machinery(fleet, record):
    inputs = {"inputs": {"raw_csv": SALES}, "synthetic": True, "contains_personal_data": False}
    text = runbook(record(report_recipe(), inputs | {"source": "/srv/exports/sales.csv"}))
    assert re.findall(r"(?m)^## (.*)", text) == ["Goal", "Inputs", "Steps", "Results"]
    assert "Gave 3 rows (passed) and 1 row (rejected)." in text and "threshold: 10" in text
    assert "| north | 2 | 80.0 | 40.0 | 50.0 |" in text and "| west | 4 |" in text
    assert not re.search(r"/|verbfleet|local|sha256|--\w|ingest\.", text)


@pytest.mark.parametrize("title", [MARKUP, "12. item", "- item", "# *big* | `code` ~~x~~", "---"])
def test_users_text_stays_text_in_a_runbook(record, title):
    data = 'region,amount\n"{0}",20\n"{0}",1\n'.format(title.replace('"', '""'))
    run = record(report_recipe(title), {"raw_csv": data})
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(runbook(run))
    Tags(html).require_inert()
    for tag, count in (("h1", 1), ("p", 1), ("td", 2)):
        assert [Tags(inner).text for inner in re.findall(f"<{tag}>(.*?)</{tag}>", html)].count(title) == count
    assert "<" not in case_data(run)["procedures"][0]["return_row"]["text"]


def test_only_a_run_can_be_exported(record):
    with pytest.raises(Refusal, match=r"ran no recipe: .*neither a pin nor"):
        record("no-such-recipe")


def test_the_command_writes_to_standard_output_or_a_file(fleet, record, tmp_path):
    def export(*arguments):
        env = environment(home=fleet.settings.home)
        return subprocess.run([*VERBFLEET, "export", *arguments], env=env, cwd=tmp_path, capture_output=True)

    run = record(report_recipe(), {"raw_csv": SALES})
    assert export(run.job.id, "--format", "procedure", "--out", "case.json").stdout == b""
    assert json.loads((tmp_path / "case.json").read_bytes()) == case_data(run)
    assert export("case.json", "--format", "html").stdout.decode() == case_page(case_data(run))
    refused = export("case.json", "--format", "runbook")
    assert refused.returncode == 2 and b"needs a run's id" in refused.stderr
