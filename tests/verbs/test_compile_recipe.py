from tests.support.recipes import AB, TRIAGE, assert_fits_template, bundled, recipe, samples, step


def test_a_bundled_recipe_compiles_to_its_pinned_plan(client):
    job = client.perform("compile-recipe", recipe=TRIAGE)
    assert (job.outcome, set(job.checks.values())) == ("compiled", {"pass"})
    assert job.result["emitted_python_ref"] == f"sha256:{job.result['emitted_python_sha256']}"
    assert_fits_template(job.result, "compile-report")
    (follow_up,) = job.next
    assert (
        client.perform(follow_up.verb, **follow_up.request).receipt.plan_sha256 == job.result["plan_sha256"]
    )


def test_lists_are_capped_in_the_product_and_whole_beside_it(client):
    wide = recipe(*(step(f"read{number}", "ingest.csv_rows") for number in range(64)))
    job = client.perform("compile-recipe", recipe=wide, emit_python=False)
    assert_fits_template(job.result, "compile-report")
    assert (len(job.details["terminal_outputs"]), len(job.warnings)) == (128, 64)
    assert (job.result["emitted_python_ref"], job.checks["expected-plan"]) == (None, "not_run")


def test_a_refused_recipe_still_gets_a_report(client):
    job = client.perform("compile-recipe", recipe=recipe(*(step(f"s{n}", "no.such_node") for n in range(30))))
    assert (job.outcome, job.result["valid"], job.result["error_code"]) == (
        "blocked",
        False,
        "node_not_found",
    )
    assert len(job.error.diagnostics) == 30
    assert_fits_template(job.result, "compile-report")


def test_with_inputs_a_wrong_column_is_caught_from_the_head_of_the_file(client, tmp_path):
    header, row = samples(AB)["raw_csv"].splitlines()[:2]
    file = tmp_path / "cases.csv"
    file.write_text("\n".join([header, *(f"{n}{row}" for n in range(5000)), "a,row,with,far,too,many,cells"]))
    sound = client.perform("compile-recipe", recipe=AB, inputs={"raw_csv": file})
    assert sound.succeeded and sound.steps[0].rows["rows"] <= 1000
    wrong = bundled(AB, cohort_summary={"group_field": "cohrot"})
    job = client.perform("compile-recipe", recipe=wrong, inputs={"raw_csv": file})
    assert job.error.diagnostics[0]["step_id"] == "cohort_summary"


def test_what_a_head_cannot_show_is_a_warning(client):
    for change, step_id in [
        ({"check_contract": {"min_rows": 5000}}, "check_contract"),
        ({"gate_anomalies": {"threshold": 2}}, "enrich_owners"),
    ]:
        job = client.perform("compile-recipe", recipe=bundled(TRIAGE, **change), inputs=samples(TRIAGE))
        assert (job.succeeded, job.warnings[0].code, job.warnings[0].step_id) == (True, "unchecked", step_id)
