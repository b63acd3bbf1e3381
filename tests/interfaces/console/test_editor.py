"""The editor, in a browser that runs no scripts."""

import io
import json
import re
from html import unescape

import pytest

from tests.support.console import SALES, Tags, chain, form_fields, report_recipe, settled
from tests.support.datasets import sql
from tests.support.recipes import recipe as recipe_of
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.schemas.recipe import Recipe


class Editor:
    def __init__(self, someone, response):
        self.someone, self.page = someone, response

    def press(self, action="", files=None, place="", **changes):
        """Post the form as it stands, with the named fields changed."""
        html = self.page.text
        fields = form_fields(html)
        fields |= {"/" + name.replace("__", "/"): value for name, value in changes.items()}
        address = unescape(re.search(r'id="editor" method="post" action="/console([^"]+)"', html)[1])
        response = self.someone.http.post(address, data=fields | {"do": action, "place": place}, files=files)
        if action != "download":
            self.page = response
        return response

    @property
    def recipe(self):
        document = self.press("download").json()
        return document.get("recipe", document)

    @property
    def said(self):
        return " ".join(Tags(self.page.text).text.split())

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
def opened(person, monkeypatch):
    monkeypatch.setattr("verbfleet.interfaces.console.pages.editor.PATIENCE_SECONDS", 120)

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
    samples = bundled_recipes()[recipe_id]["sample_inputs"]
    downloaded = editor.press("download").json()
    assert downloaded["recipe"] == recipe.to_json()
    assert list(downloaded["sample_inputs"].values()) == list(samples.values())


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


def test_checking_puts_a_wrong_column_on_its_step_until_it_is_mended(opened):
    editor = opened(report_recipe(group="regin"))
    page = editor.press("check", {"input:read.raw_csv": ("sales.csv", SALES)})
    assert page.url.params["step"] == "sum" and "There is no column 'regin'" in Tags(page.text).text
    for action, changes in (("", {}), ("select:read", {"step_id": "total"}), ("", {"description": "New."})):
        editor.press(action, **changes)
        assert "1 fault" in editor.said
    assert "Step 'total' (agg.group_summary): there is no column 'regin'" in editor.said
    editor.press("select:total")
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


def test_the_readers_of_a_removed_filters_rejected_rows_are_left_unwired(opened):
    gate = ("gate", "filter.threshold_gate", {"rows": "read.rows"}, {"field": "amount", "threshold": 10})
    small = ("small", "shape.limit", {"rows": "gate.rejected"}, {"limit": 9})
    editor = opened(chain(gate, small, ("large", "shape.limit", {"rows": "gate.passed"}, {"limit": 9})))
    editor.press("select:gate", {"input:read.raw_csv": ("sales.csv", SALES)})
    editor.press("remove")
    assert editor.wiring == {"large.rows": "read.rows"} and "ready to run" not in editor.said


def test_a_step_is_put_between_two_others_if_it_fits(opened):
    editor = opened()
    editor.press("select:gate")
    assert "Between gate and sum" in editor.said
    assert "cannot stand between" in editor.press("add:agg.totals", place="between").text
    editor.press("add:shape.limit", place="between")
    assert (editor.wiring["limit.rows"], editor.wiring["sum.rows"]) == ("gate.passed", "limit.rows")


def test_a_missing_link_is_named_and_wires_itself(opened):
    editor = opened(chain())
    editor.press("select:read")
    editor.press("add:format.markdown_report")
    assert "A step of format.table or agg.group_summary makes table from records" in editor.said
    editor.press("add:format.table")
    assert editor.wiring["markdown_report.summary_table"] == "table.table"
    assert editor.wiring["table.rows"] == "read.rows"


@pytest.mark.parametrize(
    ("text", "untried"), [("region,amount\n", "read, gate, sum"), ("region,amount\nwest,4\n", "sum")]
)
def test_a_check_does_not_vouch_for_steps_that_no_row_reached(opened, text, untried):
    editor = opened()
    editor.press("check", {"input:read.raw_csv": ("sales.csv", text)})
    assert "works" not in editor.said and f"could not try {untried} on any row" in editor.said


def test_a_check_of_the_head_does_not_clear_a_fault_that_all_rows_showed(opened, person, service):
    text = "n\n" + "1\n" * 3000 + "x\n"
    upload = {"$blob": service.upload(io.BytesIO(text.encode())), "format": "csv"}
    request = {"recipe": recipe_of(sql("total", "select sum(n::int) from t")), "inputs": {"t": upload}}
    someone, failed = person(), settled(service, "run-recipe", request)
    editor = Editor(someone, someone.post(f"/jobs/{failed.id}/edit"))
    editor.press("check")
    assert "1 fault" in editor.said and "Could not convert" in editor.said and "works" not in editor.said


def test_the_baselines_fault_is_not_shown_on_the_mended_variant(person, service):
    sides = {"baseline": report_recipe(group="regin"), "variant": report_recipe()}
    someone, failed = person(), settled(service, "compare-runs", sides | {"inputs": {"raw_csv": SALES}})
    editor = Editor(someone, someone.post(f"/jobs/{failed.id}/edit"))
    assert "regin" in failed.error.message and "ready to run" in editor.said and "regin" not in editor.said


def test_a_file_is_kept_while_a_field_is_at_fault(opened):
    for faulty in ({"step_id": "two words"}, {"node_id": "x" * 200}):
        editor = opened()
        editor.press("select:gate")
        assert editor.press("", {"input:read.raw_csv": ("sales.csv", SALES)}, **faulty).status_code == 422
        editor.press(step_id="gate", node_id="filter.threshold_gate")
        assert "sales.csv" in editor.said and "ready to run" in editor.said


def test_a_recipe_with_no_goal_and_wiring_to_nowhere_opens_and_is_mended(opened):
    recipe = report_recipe()
    recipe["titel"], _ = recipe.pop("title"), recipe.pop("goal")
    recipe["edges"] = [{"src_step": "read", "src_port": "rows", "dst_step": "gone", "dst_port": "rows"}]
    editor = opened(recipe | {"outputs": ["lost.rows"], "external_inputs": ["read.nothing"]})
    assert "had no goal" in editor.said and "read as 'title'" in editor.said and "3 faults" in editor.said
    editor.press("prune", goal=report_recipe()["goal"])
    assert editor.recipe == Recipe.read(report_recipe()).to_json() and "had no goal" not in editor.said


def test_a_query_knows_its_tables_columns_and_follows_a_renamed_or_inserted_step(opened, service):
    editor = opened(recipe_of())
    editor.press("", {"table": ("Order.csv", SALES)})
    assert "amount bigint" in editor.said and "order_data" in editor.said and "north" in editor.said
    editor.press(params__sql="select region,\n  amont from order_data")
    assert 'data-line="2" data-column="3"' in editor.page.text and "Did you mean 'amount'" in editor.said
    editor.press("add:sql.query", params__sql="select region as area, amount from order_data")
    assert "area varchar" in editor.said
    editor.press("select:query", params__sql="select sum(amount) as total from query")
    editor.press(step_id="sales")
    editor.press("add:sql.query", place="between")
    job = editor.press("run", params__sql="from sales where area = 'north'").url.path.rpartition("/")[2]
    assert service.wait(job, 60).details["heads"] == {"query_2.rows": [{"total": 80}]}

    again = Editor(editor.someone, editor.someone.post(f"/jobs/{job}/edit"))
    assert "ready to run" in again.said and "the job's input · 4 rows" in again.said
