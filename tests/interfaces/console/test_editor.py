"""The editor, in a browser that runs no scripts."""

import json
import re
from html import unescape

import pytest

from tests.support.console import SALES, Tags, report_recipe, settled
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.schemas.recipe import Recipe


class Editor:
    def __init__(self, someone, response):
        self.someone, self.page = someone, response

    def press(self, action="", files=None, **changes):
        """Post the form as it stands, with the named fields changed."""
        html = self.page.text
        fields, select = {}, None
        for tag, found in Tags(html).tags:
            if tag == "select":
                select = found["name"]
            elif tag == "option" and "selected" in found:
                fields.setdefault(select, []).append(found["value"])
            elif tag == "input" and "name" in found and ("value" in found or "checked" in found):
                fields.setdefault(found["name"], []).append(found.get("value", "on"))
        areas = re.findall(r'<textarea[^>]* name="([^"]+)"[^>]*>\n(.*?)</textarea>', html, re.DOTALL)
        fields |= {name: unescape(text) for name, text in areas}
        fields |= {"/" + name.replace("__", "/"): value for name, value in changes.items()}
        address = unescape(re.search(r'id="editor" method="post" action="/console([^"]+)"', html)[1])
        response = self.someone.http.post(address, data=fields | {"do": action}, files=files)
        if action != "download":
            self.page = response
        return response

    @property
    def recipe(self):
        return self.press("download").json()

    @property
    def wiring(self):
        return {
            f"{e['dst_step']}.{e['dst_port']}": f"{e['src_step']}.{e['src_port']}"
            for e in self.recipe["edges"]
        }

    def options(self, name):
        select = re.search(rf'<select[^>]* name="{name}".*?</select>', self.page.text, re.DOTALL)[0]
        return [option["value"] for option in Tags(select).named("option")]


@pytest.fixture
def opened(person):
    def open_file(recipe=None, name="recipe.json"):
        someone, text = person(), json.dumps(recipe or report_recipe())
        return Editor(someone, someone.post("/recipes", files={"file": (name, text)}))

    return open_file


@pytest.mark.parametrize("recipe_id", bundled_recipes())
def test_visiting_every_step_changes_nothing(person, recipe_id):
    someone, recipe = person(), Recipe.read(bundled_recipes()[recipe_id]["recipe"])
    editor = Editor(someone, someone.post("/recipes", {"recipe": recipe_id}))
    address = editor.page.url.path
    for step in recipe.steps:
        editor.press(f"select:{step.step_id}")
    assert editor.page.url.path == address and "ready to run" in editor.page.text
    assert editor.recipe == recipe.to_json()


def test_only_ports_that_fit_and_close_no_cycle_are_offered(opened):
    editor = opened()
    editor.press("select:gate")
    assert editor.options("/in/rows") == ["", "read.rows", "input"]
    editor.press("select:report")
    assert editor.options("/in/headline_metrics") == [
        *("", "read.ingest_stats", "gate.gate_stats", "sum.agg_stats", "input")
    ]


def test_renaming_a_step_keeps_its_wiring_and_its_file(opened):
    editor = opened()
    editor.press("select:read", files={"input:read.raw_csv": ("sales.csv", SALES)})
    for taken, fault in (("gate", "Another step has this id"), ("two words", "does not have the form")):
        refused = editor.press(step_id=taken, description="Kept.")
        assert refused.status_code == 422 and fault in refused.text and "Kept." in refused.text
    editor.press(step_id="load")
    assert editor.wiring["gate.rows"] == "load.rows" and editor.recipe["steps"][0]["description"] == "Kept."
    assert "sales.csv" in editor.page.text and "ready to run" in editor.page.text


def test_a_step_is_wired_when_added_and_bridged_when_removed(opened):
    editor = opened()
    editor.press("select:read")
    editor.press("add:clean.dedupe_by_key")
    editor.press("add:clean.dedupe_by_key")
    assert editor.wiring["dedupe_by_key.rows"] == "read.rows"
    assert editor.wiring["dedupe_by_key_2.rows"] == "dedupe_by_key.rows"
    editor.press("select:gate")
    editor.press("remove")
    assert editor.wiring["sum.rows"] == "read.rows" and "gate.rows" not in editor.wiring


def test_another_node_keeps_the_parameters_that_it_shares(opened):
    editor = opened()
    editor.press("select:gate")
    editor.press(node_id="clean.winsorize_outliers")
    assert editor.recipe["steps"][1]["params"] == {"field": "amount"}
    assert editor.wiring["gate.rows"] == "read.rows" and "has no output" in editor.page.text


def test_a_port_can_become_an_input_of_the_run(opened, service):
    editor = opened()
    editor.press("select:report")
    editor.press(in__extra_context="input")
    files = {
        "input:read.raw_csv": ("sales.csv", SALES),
        "input:report.extra_context": ("c.json", '{"week": 7}'),
    }
    job = service.wait(editor.press("run", files).url.path.rpartition("/")[2], 60)
    assert "week" in job.outputs["report"]["report_md"]


def test_a_faulty_recipe_opens_with_every_part_of_it_in_reach(opened):
    recipe = report_recipe()
    recipe["steps"][1]["params"]["treshold"] = 5
    recipe["steps"][2]["node_id"] = "agg.gone"
    recipe["steps"][0]["in"] = {"raw_csv": "report.digest_line"}
    editor = opened(recipe)
    assert "3 faults" in editor.page.text
    editor.press("select:gate")
    editor.press("select:sum", params__treshold="")
    editor.press("select:read", node_id="agg.group_summary")
    editor.press(in__raw_csv="input")
    assert "needs 1 file" in editor.page.text
    assert editor.recipe["steps"] == Recipe.read(report_recipe()).to_json()["steps"]


def test_checking_puts_a_wrong_column_on_its_step(opened, monkeypatch):
    monkeypatch.setattr("verbfleet.interfaces.console.pages.editor.CHECK_SECONDS", 120)
    editor = opened(report_recipe(group="regin"))
    page = editor.press("check", {"input:read.raw_csv": ("sales.csv", SALES)})
    assert page.url.params["step"] == "sum" and "There is no column 'regin'" in Tags(page.text).text
    assert "works on the head of each input" in editor.press("check", params__group_field="region").text


def test_a_blocked_run_reopens_with_its_inputs_and_can_be_compared(person, service):
    inputs = {
        "inputs": {"raw_csv": SALES + "east,11\n" * 900},
        "synthetic": False,
        "contains_personal_data": True,
    }
    someone = person()
    failed = settled(service, "run-recipe", {"recipe": report_recipe(group="regin"), "inputs": inputs})
    editor = Editor(someone, someone.post(f"/jobs/{failed.id}/edit"))
    mended = service.wait(editor.press("run", params__group_field="region").url.path.rpartition("/")[2], 60)
    assert mended.steps[0].rows == {"rows": 904}
    assert json.loads(service.noun(mended.result["inputs_ref"]))["contains_personal_data"]

    editor = Editor(someone, someone.post(f"/jobs/{mended.id}/edit"))
    editor.press("select:gate")
    compared = service.wait(editor.press("compare", params__threshold="20").url.path.rpartition("/")[2], 60)
    assert [entry["step_id"] for entry in compared.result["changed_steps"]] == ["gate"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.json", "{", "not valid JSON"), ("a.yaml", "- 1", "one object"), ("a.json", "{}", "is required")],
)
def test_a_file_that_is_no_recipe_is_refused_with_the_cause(person, name, text, cause):
    response = person().post("/recipes", files={"file": (name, text)})
    assert response.status_code == 422 and cause in response.text
