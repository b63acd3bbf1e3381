import pytest
from pydantic import BaseModel

from tests.support.flows import first_rows, value_of
from tests.support.recipes import recipe, step
from verbfleet import BlobRef, Flow

READ = recipe(step("read", "ingest.csv_rows"))
QUERY = recipe({"step_id": "same", "sql": "select * from given"})


def reference(job, name):
    return {"$output": {"job": job.id, "name": name}}


def test_records_pass_by_reference_with_their_column_order_and_the_run_can_be_exported(lab, tmp_path):
    text = "z,a\n" + "".join(f"row number {number},{number}\n" for number in range(20_000))
    first = lab.run(READ, {"raw_csv": text})
    assert first.outputs_omitted == ["read.rows"]
    gate = recipe(step("gate", "filter.threshold_gate", field="a", threshold=19_999))
    second = lab.run(gate, {"rows": reference(first, "read.rows")})
    assert second.outputs["gate"]["passed"] == [{"z": "row number 19999", "a": 19_999}]
    assert lab.noun(second.result["outputs_ref"])["ports"]["gate"]["passed"]["columns"] == ["z", "a"]
    lab.export_receipt(second, tmp_path / "second.tar")
    assert lab.perform(
        "compile-recipe", {"recipe": gate, "inputs": {"rows": reference(first, "rows")}}
    ).succeeded


def test_a_dataset_passes_by_reference_with_its_types(lab):
    first = lab.run(
        recipe({"step_id": "made", "sql": "select 1.10::decimal(9, 2) price, date '2026-01-02' as day"})
    )
    second = lab.run(QUERY, {"given": reference(first, "made.rows")})
    assert second.outputs["same"]["rows"] == first.outputs["made"]["rows"], second.error


def test_a_workflows_file_is_a_runs_input_and_personal_data_stays_out_of_the_cache(lab):
    def export(flow, request):
        return flow.save(b"name\nAda\n").model_dump()

    job = lab.start(export, personal_data=True)
    assert value_of(job)["$blob"]
    for _ in range(2):
        first = lab.run(READ, {"raw_csv": reference(job, "value")})
        second = lab.run(QUERY, {"given": reference(first, "rows")})
        assert first.receipt.memo_hits == second.receipt.memo_hits == []
    assert first_rows(lab, second, "same") == [{"name": "Ada"}]


def test_a_workflows_field_gets_a_runs_output_as_a_value_or_as_a_file(lab):
    class Request(BaseModel):
        rows: list[dict]
        file: BlobRef | None

    def read(flow: Flow, request: Request) -> dict:
        return {"value": [request.rows, flow.read(request.file).decode()]}

    given = reference(lab.run(READ, {"raw_csv": "z,a\n1,2\n"}), "rows")
    lab.crash()
    assert value_of(lab.start(read, request={"rows": given, "file": given})) == [
        [{"z": 1, "a": 2}],
        '[{"z":1,"a":2}]',
    ]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"name": "read.row"}, "has no output 'read.row'; it has read.ingest_stats, read.rows"),
        ({"job": "nobody"}, "there is no job 'nobody'"),
        ({"port": "rows"}, "unknown key 'port'"),
        ("blocked", "has no outputs: step 'read' needs"),
        ("elsewhere", "there is no job"),
    ],
)
def test_a_reference_to_nothing_is_refused(lab, change, why):
    first = lab.run(READ, {} if change == "blocked" else {"raw_csv": "a\n1\n"})
    if change == "elsewhere":
        lab.reset()
    given = reference(first, "read.rows")["$output"] | (change if isinstance(change, dict) else {})
    job = lab.run(QUERY, {"given": {"$output": given}})
    assert job.outcome == "blocked" and why in job.error.message
