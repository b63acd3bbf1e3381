"""Headless Chromium, through an HTTPS proxy to `verbfleet serve`, on Redis, PostgreSQL, S3 and a worker."""

import csv
import io
import json
import os
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.support.api import ServeProcess
from tests.support.console import MARKUP, SALES, chromium, node_draft, report_recipe, settled, waiting_review
from tests.support.databases import new_database
from tests.support.fleet import RealFleet
from tests.support.proxy import HttpsProxy
from tests.support.reference import ROOT
from tests.support.servers import S3, shared

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in shared(S3).env.items():
            patch.setenv(name, value)
        stores = {"database_url": new_database("postgresql", folder), "blob_url": shared(S3).new_bucket()}
        real = stack.enter_context(RealFleet(folder, **stores))
        worker = real.launch_worker()
        real.server = stack.enter_context(
            ServeProcess(real.env, folder / "serve.log", database=real.store.database)
        )
        real.server.url = stack.enter_context(HttpsProxy(real.server.url)).url
        real.browser = stack.enter_context(chromium())
        worker.wait_ready()
        yield real


@pytest.fixture
def service(real, scope):
    return real.fleet.service(scope, "author")


@pytest.fixture
def sign_in(real, scope):
    """Any script error, or anything that the security policy blocks, fails the test."""
    contexts, faults = [], []

    def as_person(name, role="submit"):
        token = real.server.token(role, scope, name)
        contexts.append(
            real.browser.new_context(viewport={"width": 1280, "height": 800}, ignore_https_errors=True)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(real.server.url) or faults.append(sent.url))
        page.goto(real.server.url)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
        page.wait_for_load_state()
        return page

    yield as_person
    for context in contexts:
        context.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def start_recipe(page):
    page.get_by_role("link", name="Recipes").click()
    button(page, "New recipe").click()
    expect(page.get_by_text("No steps yet")).to_be_visible()
    page.wait_for_load_state()


def add(page, node_id):
    button(page, f"Add {node_id}").click()
    expect(page.get_by_label("Node", exact=True)).to_have_value(node_id)


def tab_to(page, selector):
    expect(page.locator(selector)).to_be_attached()
    page.wait_for_load_state()
    for _ in range(120):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the Tab key never reaches {selector}")


def look(page, name):
    """The page fits its window, and its pictures load. SCREENSHOTS names a folder to keep a picture in."""
    page.wait_for_load_state()
    for picture in page.locator("main img").all():
        picture.evaluate("image => image.decode()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280, name
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def test_a_newcomer_goes_from_a_file_to_a_query_a_chart_a_published_recipe_and_a_schedule(sign_in):
    file, rain = ROOT / "examples/rainfall/seattle-weather.csv", Counter()
    for day in csv.DictReader(file.read_text().splitlines()):
        rain[day["date"][:4]] += Decimal(day["precipitation"])
    page = sign_in("newcomer", "owner")
    query, preview = page.get_by_label("SQL", exact=True), page.get_by_role("region", name="Preview")
    look(page, "01-jobs")
    start_recipe(page)
    page.get_by_label("Upload a data file").set_input_files(file)
    expect(page.locator("#inputs")).to_contain_text("1,461 rows")
    expect(query).to_have_value("select *\nfrom seattle_weather")
    look(page, "02-file")

    query.fill("select year(date) as year,\n  sum(rainfall) as mm\nfrom seattle_weather group by all")
    expect(page.locator(".query mark")).to_have_text("rainfall")
    expect(page.locator(".query .sql-keyword").first).to_have_text("select")
    look(page, "03-fault")
    query.evaluate("area => area.setSelectionRange(...[0, 8].map(n => n + area.value.indexOf('rainfall')))")
    page.get_by_role("region", name="Tables").get_by_text("precipitation").click()
    page.keyboard.press("Control+Enter")
    expect(preview.locator("td")).to_have_text([str(cell) for pair in rain.items() for cell in pair])
    look(page, "04-query")

    page.get_by_label("Search the nodes").fill("plot")
    page.keyboard.press("Enter")
    expect(preview.get_by_alt_text("A bar chart of mm by year")).to_be_visible()
    page.get_by_label("Title", exact=True).fill("Rain")
    page.get_by_label("Kind").select_option("line")
    button(page, "Preview").click()
    expect(preview.get_by_alt_text("Rain: a line chart of mm by year")).to_be_visible()
    look(page, "05-chart")

    checks = []
    page.route("**/editor/**", lambda route: checks.append(route), times=1)
    button(page, "Check").click()
    button(page, "Run").click()  # While the check has not been answered.
    checks[0].continue_()
    expect(page.locator("#receipt")).to_contain_text("signature holds")
    look(page, "06-run")
    page.get_by_label("Open chart.chart").click()
    with page.expect_download() as download:
        page.get_by_label("Download as SVG").click()
    assert ">2015</text>" in download.value.path().read_text()
    page.go_back()

    button(page, "Edit recipe").click()
    button(page, "Publish…").click()
    page.get_by_label("Name").fill("rain")
    page.get_by_label("Title").fill("Rain by year")
    look(page, "07-publish")
    button(page, "Publish").click()
    expect(page.locator("#schedule")).to_be_visible()
    look(page, "08-published")
    page.locator("#schedule").click()
    expect(page.get_by_label("Repeat")).to_be_visible()
    look(page, "09-new-schedule")
    button(page, "Add the schedule").click()
    button(page, "Run the last tick now").click()
    expect(page.locator("td .pill.good")).to_be_visible()
    look(page, "10-schedule")
    page.locator("main a[href*='/jobs/']").first.click()
    expect(page.get_by_alt_text("Rain: a line chart of mm by year")).to_be_visible()
    for number, section in ((11, "Recipes"), (12, "Jobs")):
        page.get_by_role("navigation", name="Sections").get_by_text(section).click()
        expect(page.get_by_role("link", name="Rain by year").first).to_be_visible()
        look(page, f"{number}-{section.lower()}")


def test_build_a_recipe_mend_a_diagnostic_run_it_and_read_the_report(sign_in, tmp_path):
    page = sign_in("analyst")
    start_recipe(page)
    add(page, "ingest.csv_rows")
    (tmp_path / "sales.csv").write_text(SALES)
    page.get_by_label("File for csv_rows.raw_csv").set_input_files(tmp_path / "sales.csv")
    expect(page.locator("#inputs")).to_contain_text("sales.csv")

    add(page, "agg.group_summary")
    expect(page.locator("#step-group_summary")).to_contain_text("2 faults")
    expect(page.get_by_label("Group field")).to_have_accessible_description(
        "This is required. The column to group by."
    )
    page.get_by_label("Group field").fill("region")
    page.get_by_label("Value field").fill("amount")
    add(page, "format.markdown_report")
    expect(page.locator("#standing")).to_have_text("ready to run")

    page.get_by_label("Max rows").fill("0")
    page.locator("#step-csv_rows").click()
    expect(page.locator("#step-markdown_report")).to_contain_text("1 fault")
    page.get_by_role("list", name="Diagnostics").get_by_text("must be at least 1").click()
    page.get_by_label("Max rows").fill("2")
    page.get_by_label("Title", exact=True).fill("Sales")
    with page.expect_download() as download:
        button(page, "Download JSON").click()
    assert json.loads(download.value.path().read_text())["steps"][2]["params"] == {
        "max_rows": 2,
        "title": "Sales",
    }

    button(page, "Run").click()
    report = page.locator(".report")
    expect(report.get_by_role("heading", name="Sales")).to_be_visible()
    assert report.locator("tbody tr").first.locator("td").all_inner_texts() == [
        "north",
        "2",
        "80.0",
        "40.0",
        "50.0",
    ]
    expect(page.locator("#receipt")).to_contain_text("signature holds")
    expect(page.locator(".step.run, .step.reused")).to_have_count(3)  # The editor's previews fill the cache.

    page.go_back()
    expect(page.get_by_label("Title", exact=True)).to_have_value("Sales")
    page.go_back()
    expect(page.get_by_label("Max rows")).to_have_value("0")


@pytest.mark.long
def test_a_second_person_reviews_a_proposal_and_its_node_joins_the_editor(sign_in, service):
    author, reviewer = sign_in("author", "review"), sign_in("reviewer", "owner")
    reviewer.get_by_role("link", name="Open the inbox").click()
    expect(reviewer.get_by_text("Nothing waits for you")).to_be_visible()
    review = waiting_review(service, node_draft(MARKUP))

    author.locator(f"#job-{review.id}").click()
    expect(author.get_by_text("You are an author of this source")).to_be_visible()
    expect(button(author, "Accept")).to_have_count(0)

    reviewer.get_by_role("link", name="series.cap").click()
    expect(reviewer.locator("#source")).to_contain_text(f"# {MARKUP}")
    expect(reviewer.get_by_text("2 of 2").first).to_be_visible()
    tab_to(reviewer, "[name=notes]")
    reviewer.keyboard.type("Small and tested.")
    tab_to(reviewer, "button[value=accept]")
    reviewer.keyboard.press("Enter")
    button(reviewer, "Adopt into the catalog").click()
    expect(reviewer.get_by_text("adopted", exact=True)).to_be_visible()
    decided = service.job(review.id)
    assert (decided.details["reviewer"], decided.result["notes"]) == ("reviewer", "Small and tested.")

    start_recipe(reviewer)
    add(reviewer, "series.cap")
    expect(reviewer.get_by_label("Limit", exact=True)).to_have_value("10")
    expect(reviewer.get_by_label("Limit", exact=True)).to_have_accessible_description(MARKUP)


@pytest.mark.long
def test_a_recipe_is_changed_run_and_inspected_from_the_keyboard_alone(sign_in):
    page = sign_in("analyst")
    press, write = page.keyboard.press, page.keyboard.type
    for selector in ("#new", "[value=tabular-anomaly-triage]"):
        tab_to(page, selector)
        press("Enter")
    tab_to(page, "#search")
    write("impute")
    press("Enter")
    expect(page.get_by_label("Fields", exact=True)).to_be_focused()
    write("errors")
    press("Tab")
    write("requests")
    press("Enter")
    expect(page.locator("#standing")).to_have_text("ready to run")
    expect(page.get_by_label("Fields, item 2")).to_be_focused()

    tab_to(page, "#run")
    press("Enter")
    expect(page.locator("#receipt")).to_be_visible()
    tab_to(page, "#step-impute_numeric")
    press("Enter")
    expect(page.locator("#side")).to_be_focused()
    expect(page.get_by_label("Fields, item 2")).to_have_value("requests")
    expect(page.get_by_label("Fields, item 2")).not_to_be_editable()


def test_a_failed_run_is_found_previewed_and_retried_before_signing_out(real, sign_in, service):
    page, file = (
        sign_in("night-shift"),
        {"$blob": service.upload(io.BytesIO(SALES.encode())), "format": "csv"},
    )
    failed = settled(
        service, "run-recipe", {"recipe": report_recipe(group="regin"), "inputs": {"raw_csv": file}}
    )
    page.get_by_role("searchbox").fill(failed.id[:8])
    page.get_by_label("From").fill("2020-01-01")
    other = settled(service, "compose-recipe", {"goal": "Another job"})
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/?q={failed.id[:8]}&since=2020-01-01&zone=*")
    expect(page.locator(f"#job-{other.id}")).to_have_count(0)
    page.locator(f"#job-{failed.id}").click()
    button(page, "Retry").click()
    expect(page.get_by_text("first sent by author")).to_be_visible()
    expect(page.locator(".step.failed")).to_contain_text("sum")
    page.wait_for_load_state()
    page.locator("#step-read").click()
    button(page, "Preview").first.click()
    page.wait_for_url(lambda url: "step=" not in url)
    expect(page.get_by_role("cell", name="west")).to_be_visible()

    cookies = page.context.cookies()
    assert all(cookie["secure"] and cookie["httpOnly"] for cookie in cookies) and len(cookies) == 2
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.context.add_cookies(cookies)
    page.goto(real.server.url)
    expect(page.get_by_label("Token")).to_be_visible()


def test_no_page_is_wider_than_a_phone_and_every_control_has_a_name(real, sign_in, service):
    page, recipe = sign_in("analyst"), report_recipe("W" * 120)
    run = settled(service, "run-recipe", {"recipe": recipe, "inputs": {"raw_csv": SALES}})
    asking = settled(service, "compose-recipe", {"goal": "W" * 300})
    page.set_viewport_size({"width": 360, "height": 700})

    def check():
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url
        controls = page.locator("input:not([type=hidden]), select, textarea")
        assert (
            controls.evaluate_all("all => all.filter(e => !e.labels.length && !e.ariaLabel).map(e => e.id)")
            == []
        )

    for path in (
        "",
        "inbox",
        "recipes",
        f"jobs/{asking.id}",
        f"jobs/{run.id}/outputs/rejected",
        f"jobs/{run.id}",
    ):
        page.goto(f"{real.server.url}/console/{path}")
        check()
    button(page, "Edit recipe").click()
    expect(page.locator("#editor")).to_be_visible()
    page.wait_for_load_state()
    page.locator("#step-read").click()
    expect(page.get_by_label("Delimiter")).to_be_visible()
    check()
