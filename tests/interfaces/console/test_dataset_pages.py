from tests.support.console import MARKUP, Tags, settled
from tests.support.datasets import sql
from tests.support.recipes import recipe, step
from tests.support.servers import eventually
from verbfleet.interfaces.console.draft import Draft
from verbfleet.interfaces.exports.formats import FORMATS
from verbfleet.schemas.recipe import Recipe

INPUTS = {"orders": [{"id": n, "note": MARKUP, "eur": n + 0.5} for n in range(150)]}


def priced(factor):
    return recipe(
        sql("typed", "select id, note, eur::decimal(9, 2) as eur from orders"),
        sql("priced", "select id, note, if(id = 7, eur * $factor, eur) as eur from typed", factor=factor),
        outputs=["priced.rows"],
    )


def page(someone, path, **options):
    response = someone.get(path, **options)
    assert response.status_code == 200, response.text
    tags = Tags(response.text)
    tags.require_inert()
    return " ".join(tags.text.split())


def test_a_run_shows_its_graph_types_pages_inner_outputs_and_exports(person, service):
    someone, job = person(), settled(service, "run-recipe", {"recipe": priced(1), "inputs": INPUTS})
    assert "read by priced" in page(someone, f"/jobs/{job.id}", params={"step": "typed"})
    second = page(someone, f"/jobs/{job.id}/outputs/priced.rows", params={"page": 2})
    assert "DECIMAL(" in second and "149.50" in second and "Rows 101" in second
    inner = someone.post(f"/jobs/{job.id}/outputs/typed.rows")
    assert inner.status_code == 200 and job.id not in inner.url.path
    runbook = someone.get(f"/jobs/{job.id}/download/runbook").text
    assert "150 rows, of which these are the first 10" in runbook and "| 0.50 |" in runbook
    assert "Works on the result of step 1" in runbook
    for name in FORMATS:
        assert someone.get(f"/jobs/{job.id}/download/{name}").status_code == 200


def test_a_datasets_columns_are_profiled_and_its_chart_is_shown_and_saved(person, service):
    steps = (
        sql("few", "select id, note from orders where id < 3"),
        step("chart", "format.chart", {"rows": "few.rows"}, x="id", y=["id"], title=MARKUP),
        step("report", "format.report", {"rows": "few.rows", "chart": "chart.chart"}, text=MARKUP),
    )
    request = {"recipe": recipe(*steps, outputs=["few.rows", "report.report_md"]), "inputs": INPUTS}
    someone, job = person(), settled(service, "run-recipe", request)
    columns = f"/jobs/{job.id}/outputs/few.rows/columns"
    eventually(lambda: "Counting" not in page(someone, columns), "the profile")
    assert "idBIGINT03021" in page(someone, columns).replace(" ", "")  # Nulls, distinct, range, mean.
    assert (
        "vega" not in page(someone, f"/jobs/{job.id}") + someone.get(f"/jobs/{job.id}/download/runbook").text
    )
    _, picture = Tags(someone.get(f"/jobs/{job.id}").text).named("img")
    drawn = someone.get(picture["src"].removeprefix("/console"))
    assert drawn.headers["content-type"] == "image/svg+xml" and MARKUP in Tags(drawn.text).text
    refused = someone.get(f"/jobs/{job.id}/outputs/few.rows/download", params={"format": "png"})
    assert refused.status_code == 422 and "not a chart" in refused.text


def test_a_comparison_shows_the_changed_cells(person, service):
    request = {"baseline": priced(1), "variant": priced(2), "inputs": INPUTS, "keys": ["id"]}
    said = page(person(), f"/jobs/{settled(service, 'compare-runs', request).id}")
    assert "1 row changed" in said and "in the variant" in said


def test_the_editor_keeps_a_querys_parameters_and_asks_for_its_table(person, service):
    pin = service.put_noun(Draft(recipe=Recipe.read(priced(3))).to_json())
    said = page(person(), f"/editor/{pin}", params={"step": "priced"})
    assert "the query uses $factor" in said and "needs a file" in said and "orders" in said
