"""From the editor to a saved draft, a published recipe, a schedule and a webhook."""

import json
import re
from html import unescape

import pytest

from tests.support.console import SALES, Tags, form_fields, report_recipe
from verbfleet.schemas.connections import NewConnection

HOSTILE = "<script>alert(1)</script>"


def opened(someone, title="Sales"):
    document = {"recipe": report_recipe(title), "sample_inputs": {"raw_csv": SALES}}
    return pin_of(someone.post("/recipes", files={"file": ("recipe.json", json.dumps(document))}))


def pin_of(page):
    return re.search(r"sha256:\w+", str(page.url))[0]


def editor_form(someone, pin):
    return form_fields(someone.get(f"/editor/{pin}").text)


def value(page, name):
    return unescape(re.search(rf'name="{name}"[^>]* value="([^"]*)"', page.text)[1])


@pytest.fixture
def owner(person):
    return person("ada")


def test_a_draft_is_saved_opened_again_and_never_replaced_unasked(owner, person, service):
    pin = opened(owner)
    assert "Save a draft" in owner.post(f"/saving/{pin}/save/begin", editor_form(owner, pin)).text
    saved = owner.post(f"/saving/{pin}/save", {"name": "sales", "title": HOSTILE})
    assert "Saved ✓" in saved.text and pin_of(owner.post("/drafts/sales/open")) == pin_of(saved)
    again = owner.post(f"/saving/{pin_of(saved)}/save/begin", editor_form(owner, pin_of(saved)))
    assert "Saved ✓" in again.text
    Tags(owner.get("/recipes").text).require_inert()

    other = person("bo", "submit")
    asked = other.post(f"/saving/{(pin := opened(other, 'Other'))}/save", {"name": "sales", "title": "Other"})
    assert asked.status_code == 409 and "by ada" in asked.text
    other.post(
        f"/saving/{pin}/save", {"name": "sales", "title": "Other", "replaces": value(asked, "replaces")}
    )
    assert [draft.title for draft in service.pipelines.library.drafts()] == ["Other"]
    assert other.post(f"/saving/{pin}/publish", {"name": "sales"}).status_code == 403

    service.pipelines.library.save_draft({"name": "plain", "document": {"steps": []}})
    assert "/editor/" in owner.post("/drafts/plain/open").url.path


def test_publishing_again_shows_what_changes_and_can_be_rolled_back(owner, service):
    pin = opened(owner)
    assert "sales@1 is live" in owner.post(f"/saving/{pin}/publish", {"name": "sales", "title": "One"}).text
    asked = owner.post(f"/saving/{pin}/publish", {"name": "sales", "title": HOSTILE})
    assert asked.status_code == 409 and "-title: One" in asked.text
    again = {"name": "sales", "title": HOSTILE, "replaces": value(asked, "replaces")}
    published = owner.post(f"/saving/{pin}/publish", again)
    assert "sales@2 is live" in published.text
    Tags(published.text).require_inert()

    job = service.wait(service.submit("run-recipe", {"recipe": "sales"}).id, 60)
    assert job.id in (page := owner.post("/published/sales@1/rollback").text) and "sales@1 is live" in page
    assert json.loads(service.noun(pin_of(owner.post(f"/jobs/{job.id}/edit"))))["recipe"]["title"] == HOSTILE
    assert json.loads(service.noun(pin_of(owner.post("/published/sales@1/open"))))["recipe"]["title"] == "One"


def test_the_schedule_form_keeps_a_file_through_a_fault_and_reads_back_what_it_made(owner, service, tmp_path):
    service.pipelines.library.publish(report_recipe() | {"recipe_id": "sales"})
    (port,) = re.findall(r'name="file:([^"]+)"', owner.get("/schedule-form?recipe=sales").text)
    fields = {"name": "weekly", "recipe": "sales", "verb": "run-recipe", "repeat": "weekly", "time": "07:05"}
    fields |= {"missed": "all", "overlap": "wait", "tz": "Berlin"}
    wrong = owner.post("/schedule-form", fields, files={f"file:{port}": ("sales.csv", SALES)})
    assert wrong.status_code == 422 and "Europe/Berlin&#39;?" in wrong.text and "sales.csv" in wrong.text
    fields |= {"tz": "Europe/Berlin", "inputs": value(wrong, "inputs")}
    assert "At 07:05 on Monday" in owner.post("/schedule-form", fields).text
    assert service.pipelines.schedules.get("weekly").request["inputs"][port]["name"] == "sales.csv"
    assert value(owner.get("/schedule-form?edit=weekly"), "time") == "07:05"

    service.add_connection(NewConnection(name="lake", url=str(tmp_path)))
    owner.post(
        "/schedule-form?edit=weekly",
        fields | {f"source:{port}": "lake", f"from:{port}": "{{ start:%F }}.csv"},
    )
    source = {"$source": "lake", "path": "{{ start:%F }}.csv"}
    assert service.pipelines.schedules.get("weekly").request["inputs"] == {port: source}
    assert "{{ start:%F }}.csv</textarea>" in owner.get("/schedule-form?edit=weekly").text

    assert (
        "Queued 2 ticks"
        in owner.post("/schedules/weekly/backfill", {"start": "2024-01-01", "end": "2024-01-08"}).text
    )
    assert (
        "It was paused" in owner.post("/schedules/weekly/pause").text
        and "paused" in owner.get("/schedules").text
    )
    assert "No schedules yet" in owner.post("/schedules/weekly/remove").text


def test_a_webhooks_secret_is_shown_once_and_a_refused_address_says_why(owner, fleet, monkeypatch):
    fields = {"name": "done", "url": "http://127.0.0.1:9/hook"}
    assert "VERBFLEET_ALLOWED_HOSTS" in owner.post("/webhooks", fields).text
    monkeypatch.setattr(fleet, "settings", fleet.settings.model_copy(update={"allowed_hosts": "127.0.0.1"}))
    assert "whsec_" in owner.post("/webhooks", fields).text
    assert "webhook.test" in (page := owner.post("/webhooks/done/test").text)
    assert "whsec_" not in page + owner.get("/webhooks").text
