import csv
import hashlib
import io
import json
import re

from sqlalchemy import update

from tests.support.console import (
    MARKUP,
    SALES,
    Tags,
    chain,
    node_draft,
    report_recipe,
    settled,
    waiting_review,
)
from verbfleet.interfaces.client.receipts import verify_bundle
from verbfleet.store.database.tables.receipts import receipts


def run(service, recipe=None, data=SALES):
    return settled(service, "run-recipe", {"recipe": recipe or report_recipe(), "inputs": {"raw_csv": data}})


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(Tags(response.text).text.split())


def cards(response):
    return re.findall(r'<g class="step (\w*)"[^>]*>\s*<title>([^<]*)', response.text)


def test_the_list_filters_and_links_to_flower(person, service):
    someone = person()
    assert "No jobs yet" in text_of(someone.get("/"))
    done, asking = run(service), settled(service, "compose-recipe", {"goal": "Count the orders"})
    for query, expected in {
        "": [asking, done],
        "state=done": [done],
        "verb=compose-recipe": [asking],
    }.items():
        page = someone.get(f"/?{query}").text
        assert re.findall(r'id="job-([\w-]+)"', page) == [job.id for job in expected]
    assert "No job matches" in text_of(someone.get("/?state=failed"))
    assert 'href="http://127.0.0.1:5555"' in page
    assert "Count the orders" in text_of(someone.get("/inbox"))


def test_the_children_of_a_batch_are_listed_only_when_asked_for(person, service):
    batch = settled(service, "run-batch", {"recipe": report_recipe(), "cases": [{"raw_csv": SALES}]})
    child = batch.result["cases"][0]["job_id"]
    for query, expected in {
        "": [batch.id],
        f"parent={batch.id}": [child],
        "verb=run-recipe": [child],
    }.items():
        assert re.findall(r'id="job-([\w-]+)"', person().get(f"/?{query}").text) == expected


def test_the_graph_marks_each_step_with_its_time_and_rows(person, service):
    someone = person()
    run(service)
    drawn = cards(someone.get(f"/jobs/{run(service, report_recipe(most=1)).id}"))
    assert drawn[:2] == [
        ("reused", "read, ingest.csv_rows, reused, 4 rows"),
        ("reused", "gate, filter.threshold_gate, reused, 3 + 1 rows"),
    ]
    assert drawn[3][0] == "run" and re.search(r"run \S+ m?s$", drawn[3][1])

    failed = someone.get(f"/jobs/{run(service, report_recipe(group='regin')).id}")
    assert [tone for tone, _ in cards(failed)] == ["reused", "reused", "failed", "not_run"]
    assert "there is no column 'regin'" in text_of(failed)


def test_a_finished_step_uses_the_editors_panel_read_only(person, service):
    page = Tags(person().get(f"/jobs/{run(service).id}?step=gate").text)
    fields = {field["name"]: field for field in page.named("input") if field["name"].startswith("/")}
    assert (fields["/params/threshold"]["value"], fields["/params/op"]["value"]) == ("10", "gte")
    assert all("readonly" in field for field in fields.values()) and not page.named("select")


def test_the_receipt_says_whether_its_signature_holds(fleet, person, service):
    someone, job = person(), run(service)
    assert "signature holds" in text_of(someone.get(f"/jobs/{job.id}"))
    altered = json.dumps(job.receipt.to_json() | {"output_sha256": "0" * 64})
    fleet.store.database.run(update(receipts).where(receipts.c.job_id == job.id).values(receipt=altered))
    assert "signature does not hold" in text_of(someone.get(f"/jobs/{job.id}"))


def test_each_download_holds_what_it_names(person, service, tmp_path):
    someone, job = person(), run(service, data=SALES + "=1+1,2\n")
    page = Tags(
        someone.get(f"/jobs/{job.id}").text + someone.get(f"/jobs/{job.id}/outputs/gate.rejected").text
    )
    files = {}
    for link in page.named("a"):
        if "/download" in link["href"]:
            response = someone.get(link["href"].removeprefix("/console"))
            assert response.headers["content-disposition"].startswith("attachment")
            files[re.split("[/=]", link["href"])[-1]] = response.content
    assert set(files) == {"outputs", "receipt", "runbook", "html", "procedure", "job", "csv", "jsonl", "json"}
    assert hashlib.sha256(files["outputs"]).hexdigest() == job.receipt.output_sha256
    assert files["csv"] == b"region,amount\r\nwest,4\r\n'=1+1,2\r\n"
    (tmp_path / "bundle").write_bytes(files["receipt"])
    (tmp_path / "key").write_text(service.public_keys()[0].pem)
    assert verify_bundle(tmp_path / "bundle", [tmp_path / "key"]).receipt == job.receipt


def test_an_output_that_another_step_reads_can_be_previewed(person, service):
    someone, job = person(), run(service)
    response = someone.post(f"/jobs/{job.id}/outputs/gate.passed")
    shorter = service.wait(response.url.path.split("/")[3], 60)
    assert shorter.receipt.memo_hits == ["read", "gate"]
    page = someone.get(f"/jobs/{shorter.id}/outputs/gate.passed").text
    assert re.findall(r"<td[^>]*>([^<]*)", page) == ["north", "30", "south", "12", "north", "50"]


def test_a_million_rows_open_and_page_without_being_loaded(fleet, person, service, monkeypatch):
    data = "id,name\n" + "".join(f"{number},n{number}\n" for number in range(1, 1_000_001))
    job = run(service, chain(), {"$blob": service.upload(io.BytesIO(data.encode())), "format": "csv"})
    someone, read, stream = person(), [], fleet.blobs.stream
    monkeypatch.setattr(fleet.blobs, "stream", lambda scope, pin: read.append(pin) or stream(scope, pin))
    parts = json.loads(service.noun(job.result["outputs_ref"]))["ports"]["read"]["rows"]["parts"]
    assert len(parts) >= 20

    page = someone.get(f"/jobs/{job.id}")
    assert "1,000,000 rows" in page.text and ">n5<" in page.text and len(page.content) < 30_000
    assert read == [parts[0]["pin"]]
    last = someone.get(f"/jobs/{job.id}/outputs/read.rows?page=99999")
    assert "Rows 999,901\N{EN DASH}1,000,000" in last.text and ">n1000000<" in last.text
    assert read[1:] == [parts[-1]["pin"]]


def test_a_text_too_large_to_parse_is_paged_with_no_character_lost(person, service, monkeypatch):
    monkeypatch.setattr("verbfleet.interfaces.console.previews.MAX_PARSED_BYTES", 300_000)
    text = "é€😀a" * 31_000
    recipe = chain() | {"steps": [{"step_id": "tidy", "node_id": "text.normalize_whitespace"}]}
    someone, job = person(), settled(service, "run-recipe", {"recipe": recipe, "inputs": {"raw_text": text}})
    pages = (someone.get(f"/jobs/{job.id}/outputs/clean_text?page={page}").text for page in range(1, 17))
    shown = "".join(Tags(re.search(r"<pre[^>]*>\n(.*)</pre>", page)[1]).text for page in pages)
    assert shown == f'"{text}"'


def test_a_comparison_marks_changed_steps_and_pairs_metrics(person, service):
    variant = report_recipe()
    variant["steps"][1]["params"]["threshold"] = 20
    del variant["steps"][3]
    request = {"baseline": report_recipe(), "variant": variant, "inputs": {"raw_csv": SALES}}
    page = person().get(f"/jobs/{settled(service, 'compare-runs', request).id}")
    assert [tone for tone, _ in cards(page)] == ["reused", "changed", "run", "removed"]
    assert re.search(r"passed_count gate.gate_stats ?3 ?2 ?-1", text_of(page))
    assert re.search(r"row_count read.ingest_stats ?4 ?4", text_of(page))


def test_a_tuning_is_plotted_and_its_best_recipe_opens_in_the_editor(person, service):
    request = {"baseline": report_recipe(), "inputs": {"raw_csv": SALES}}
    request |= {"candidates": {"gate.threshold": [1, 40]}, "weights": {"gate.passed_count": 1}}
    someone, job = person(), settled(service, "tune-recipe", request)
    points = Tags(someone.get(f"/jobs/{job.id}").text).named("circle")
    assert [(point["class"], point["cy"]) for point in points] == [
        ("run", "0.0%"),
        ("changed", "33.33%"),
        ("reused", "100.0%"),
    ]
    address = someone.post(f"/jobs/{job.id}/edit").url.path.removeprefix("/console")
    fields = Tags(someone.get(f"{address}?step=gate").text).named("input")
    assert next(field["value"] for field in fields if field.get("name") == "/params/threshold") == "1.0"


def test_a_waiting_job_is_answered_cancelled_and_retried(person, service):
    someone, job = person(), settled(service, "compose-recipe", {"goal": "Sum the sales"})
    path, attempt = f"/jobs/{job.id}", {"question_id": job.question.id}
    refused = someone.post(f"{path}/answer", attempt | {"answer": '{"half": '})
    assert refused.status_code == 422 and '{"half": ' in Tags(refused.text).text
    stale = someone.post(f"{path}/answer", {"question_id": f"{job.id}:1", "answer": "{}"})
    assert stale.status_code == 409

    assert "Cancelled by reviewer" in text_of(someone.post(f"{path}/cancel"))
    again = service.wait(someone.post(f"{path}/retry").url.path.rpartition("/")[2], 60)
    someone.post(
        f"/jobs/{again.id}/answer", {"question_id": again.question.id, "answer": json.dumps(report_recipe())}
    )
    assert service.wait(again.id, 60).succeeded
    assert "Sales by region" in text_of(someone.post(f"/jobs/{again.id}/edit"))


def test_roles_decide_who_reviews_and_who_adopts(person, service):
    review = waiting_review(service, node_draft())
    path, verdict = f"/jobs/{review.id}", {"question_id": review.question.id, "decision": "accept"}
    for barred in (person("sender", "submit"), person("author", "owner")):
        assert 'value="accept"' not in barred.get(path).text
        assert barred.post(f"{path}/answer", verdict).status_code == 403
    reviewer = person("reviewer", "review")
    reviewer.post(f"{path}/answer", verdict)
    assert service.wait(review.id, 60).result["decision"] == "accept"
    assert reviewer.post(f"{path}/adopt").status_code == 403
    assert "adopted" in text_of(person("owner", "owner").post(f"{path}/adopt"))


def test_markup_is_shown_as_text_on_every_page(fleet, scope, person):
    service, someone = fleet.service(scope, MARKUP), person()
    table = io.StringIO()
    csv.writer(table).writerows([[MARKUP, "amount"], [MARKUP, 20], [MARKUP, 1]])
    recipe, inputs = report_recipe(MARKUP, group=MARKUP), {"raw_csv": table.getvalue()}
    done, failed = run(service, recipe, inputs["raw_csv"]), run(service, recipe)
    assert done.succeeded and failed.error
    tuning = {"candidates": {"report.title": [f"{MARKUP}!"]}, "weights": {"gate.passed_count": 1}}
    review = waiting_review(service, node_draft(MARKUP))
    jobs = [
        done,
        failed,
        review,
        settled(
            service,
            "compare-runs",
            {"baseline": recipe, "variant": recipe | {"steps": recipe["steps"][:2]}, "inputs": inputs},
        ),
        settled(service, "tune-recipe", {"baseline": recipe, "inputs": inputs, **tuning}),
        settled(service, "run-batch", {"recipe": recipe, "cases": {"only": {"raw_csv": SALES}}}),
        settled(service, "compile-recipe", {"recipe": recipe}),
        settled(service, "compose-recipe", {"goal": MARKUP}),
        service.jobs(verb="propose-node").jobs[0],
    ]
    editor = someone.post(f"/jobs/{done.id}/edit").url.path.removeprefix("/console")
    paths = ["/", "/inbox", editor, f"{editor}?step=sum", f"/jobs/{done.id}?step=report"]
    paths += [f"/jobs/{done.id}/outputs/{name}" for name in ("gate.rejected", "report.report_md")]
    for path in paths + [f"/jobs/{job.id}" for job in jobs]:
        response = someone.get(path)
        page = Tags(response.text)
        page.require_inert()
        assert response.status_code == 200 and MARKUP in page.text, path
    report = re.search(r'<div class="report".*?</div>', someone.get(paths[-1]).text, re.DOTALL)[0]
    assert Tags(report).text.count(MARKUP) == 2


def test_a_reviewer_sees_characters_that_would_reorder_the_source(person, service):
    draft = node_draft("harmless\u202e")
    proposal = settled(service, "propose-node", {"need": "a cap", "draft": draft, "max_drafts": 1})
    source = re.search(r'id="source">(.*?)</pre>', person().get(f"/jobs/{proposal.id}").text)[1]
    assert "harmless⟦U+202E⟧" in source and "\u202e" not in source
