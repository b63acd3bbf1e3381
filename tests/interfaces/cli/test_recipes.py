import json

import pytest

from tests.support.copies import Installation
from tests.support.recipes import AB, DIGEST, TRIAGE, ab_variant, bundled, recipe, samples, step
from tests.support.reference import shared
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.interfaces.cli.requests import param_value
from verbfleet.schemas.canonical import sha256


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("cli"))


def write(here, name, content):
    (here.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def test_run_shows_steps_and_the_report_and_writes_the_digested_outputs(here):
    here.cli("run", AB)
    changes = ["--set", "score_arm_b.weights_csv=11.5,0.012", "--set", "score_arm_b.bias=-2.5"]
    done = here.cli("run", AB, *changes, "--out", "out")
    assert done.returncode == 0
    table = {line.split()[0]: line.split()[2] for line in done.stdout.splitlines()[2:14]}
    assert (table["eval_arm_a"], table["score_arm_b"]) == ("reused", "run")
    assert "Headline Metrics" in done.stdout and "##" not in done.stdout
    written = (here.folder / "out/outputs.json").read_bytes()
    assert written == shared("pack/expected/ab-candidate-selection-v2.outputs.json").read_bytes()
    assert sha256(written) in done.stdout
    assert (here.folder / "out/decision_report.report_md.md").read_text().startswith("# A/B")
    assert (
        (here.folder / "out/holdout_partition.train_rows.csv")
        .read_text()
        .lstrip("\ufeff")
        .startswith("case_id,")
    )


def test_files_and_an_inputs_file_combine_and_the_job_can_be_looked_up(here):
    inputs = samples(TRIAGE)
    events = write(here, "events.csv", inputs.pop("ingest_events.raw_csv"))
    job = here.job(
        "run", TRIAGE, "-i", f"ingest_events.raw_csv={events}", "--inputs", write(here, "in.json", inputs)
    )
    assert (
        job["receipt"]["input_sha256"] == "5fcdb686acb449fa8f3376339f1be8ee17f2445e498c45c55657a9b0550cea9d"
    )
    assert here.job("jobs", job["id"]) == job
    found = here.cli("jobs", "--search", job["id"][:8], "--since", "2020-01-01").stdout
    assert job["id"] in found and job["title"][:40] in found and len(found.splitlines()) == 1


def test_compare_says_what_changed(here):
    done = here.cli("compare", AB, write(here, "variant.json", ab_variant()))
    assert done.returncode == 0
    assert "brier_score: 0.013508 → 0.009972" in done.stdout


def test_compile_emits_the_module_and_prints_only_the_graph(here):
    done = here.cli("compile", DIGEST, "--emit", "module.py", "--graph")
    assert done.stdout.startswith("flowchart TD\n") and "job" not in done.stdout
    assert (here.folder / "module.py").read_text().startswith("# /// script")


def test_check_catches_a_wrong_column(here):
    events = write(here, "renamed.csv", samples(AB)["raw_csv"].replace("cohort", "tier"))
    done = here.cli("check", AB, "-i", f"raw_csv={events}")
    assert done.returncode == 1
    assert "step 'cohort_summary'" in done.stderr and "tier" in done.stderr


def test_a_bad_recipe_gets_every_fault_with_its_repair(here):
    broken = bundled(TRIAGE, latency_z={"window": 1}, gate_anomalies={"feild": "x"})
    done = here.cli("run", write(here, "broken.json", broken))
    assert done.returncode == 1
    assert "step 'latency_z'" in done.stderr and "Did you mean 'field'?" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (
            ["run", AB, "-i", "raw_csv=absent.csv"],
            2,
            "ingest_labeled.raw_csv: cannot read absent.csv: No such file",
        ),
        (["run", "absent.yaml"], 2, "there is no file absent.yaml"),
        (["run", AB, "-i", "raw_csv"], 2, "-i takes PORT=FILE"),
        (["run", AB, "--set", "nowhere.bias=1"], 2, "there is no step 'nowhere'"),
        (["jobs", "--until", "March"], 2, "--until takes a date"),
        (["jobs", "no-such-job"], 1, "there is no job"),
        (["nodes", "ingest.csv"], 1, "Did you mean 'ingest.csv_rows'?"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(here, arguments, status, said):
    done = here.cli(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr


def test_cells_cannot_style_or_steer_the_terminal(here):
    document = write(here, "read.json", recipe(step("read", "ingest.csv_rows")))
    done = here.cli("run", document, "-i", "raw_csv=-", stdin="[/b],n\n[red]x\x1b[2J,1\n")
    assert "[red]x\\x1b[2J" in done.stdout and "\x1b" not in done.stdout


def test_columns_keep_their_order_and_plain_csv_changes_no_cell(here):
    last = {"step_id": "few", "node_id": "shape.limit", "in": {"rows": "all.rows"}, "params": {"limit": 5}}
    steps = step("read", "ingest.csv_rows"), {"step_id": "all", "sql": "from read"}, last
    document = write(here, "plain.json", recipe(*steps) | {"outputs": ["all.rows", "few.rows"]})
    arguments = ("-i", "raw_csv=-", "--out", "plain", "--format", "plain-csv")
    done = here.cli("run", document, *arguments, stdin="phone,city\n+14155550100,Oslo\n")
    headers = [line.split()[0] for line in done.stdout.splitlines() if "phone" in line and "city" in line]
    assert headers == ["phone", "phone"]
    for name in ("all.rows.csv", "few.rows.csv"):
        assert (here.folder / "plain" / name).read_bytes() == b"phone,city\r\n+14155550100,Oslo\r\n"


def test_output_is_utf8_under_an_ascii_locale(here, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    document = write(here, "read.json", recipe(step("read", "ingest.csv_rows")))
    assert "東京" in here.cli("run", document, "-i", "raw_csv=-", stdin="city,n\n東京,1\n").stdout


def test_submit_sends_any_request(here):
    job = here.job(
        "submit", "compile-recipe", write(here, "request.yaml", f"recipe: {AB}"), "--as", "planner"
    )
    assert (job["outcome"], job["actor"]) == ("compiled", "planner")


def test_nodes_lists_the_catalog_without_loading_anything_slow(here):
    here.cli("jobs")  # Makes a database, which holds no adopted node.
    done = here.python("-X", "importtime", "-m", "verbfleet", "nodes")
    assert all(node_id in done.stdout for node_id in builtin_catalog())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"polars", "pydantic_settings", "sqlalchemy", "celery", "redis"}


@pytest.mark.parametrize(
    ("node_id", "name", "text", "value"),
    [
        ("model.linear_risk_score", "weights_csv", "3.0", "3.0"),
        ("model.linear_risk_score", "bias", "-2.5", -2.5),
        ("model.linear_risk_score", "feature_fields", "a, b", ["a", "b"]),
        ("model.linear_risk_score", "feature_fields", '["a,b"]', ["a,b"]),
        ("ingest.csv_rows", "delimiter", r"\t", "\t"),
        ("ingest.csv_rows", "strip_values", "false", False),
    ],
)
def test_set_reads_a_value_by_the_parameters_type(node_id, name, text, value):
    param = next(param for param in builtin_catalog()[node_id].params if param.name == name)
    assert param_value(text, param) == value
