import json
import os
import subprocess
import sys

import pytest

from tests.data.nodes.cases import generated_case, in_chunks
from tests.data.nodes.model import MODELS, Fails
from tests.support.node_calls import port_values, rendered, rendered_outputs, run_node, with_defaults
from tests.support.reference import ROOT, pack
from verbfleet.data.datasets.script import DatasetPorts
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.records.values import COLUMN_TYPES, Records
from verbfleet.data.steps import StepFailure
from verbfleet.schemas.canonical import canonical

SEEDS = int(os.environ.get("MODEL_SEEDS", "50"))


@pytest.mark.parametrize("node_id", MODELS)
def test_a_node_agrees_with_its_cell_by_cell_model(node_id):
    compared = 0
    for seed in range(SEEDS):
        inputs, params = generated_case(node_id, seed)
        values = port_values(node_id, inputs)
        if seed % 2:
            values = {port: in_chunks(rows) for port, rows in values.items()}
        try:
            expected = MODELS[node_id](**inputs, **with_defaults(node_id, params))
        except Fails:
            with pytest.raises(StepFailure):
                run_node(node_id, values, params)
            continue
        outputs = run_node(node_id, values, params)
        assert list(rendered_outputs(node_id, outputs).values()) == list(map(canonical, expected)), seed
        for rows in (value for value in outputs.values() if isinstance(value, Records)):
            assert all(len(c) == rows.height and c.dtype in COLUMN_TYPES for c in rows.columns.values()), seed
        assert rendered_inputs(values) == {port: canonical(rows) for port, rows in inputs.items()}, seed
        compared += 1
    assert compared > SEEDS / 2


def rendered_inputs(values):
    """A node must leave its inputs as they were: other steps read the same columns."""
    return {port: rendered(rows, "records") for port, rows in values.items()}


@pytest.mark.parametrize("node_id", builtin_nodes())
def test_a_node_passes_its_self_tests(node_id):
    node = builtin_nodes()[node_id]
    assert node.tests
    with DatasetPorts().opened():
        assert [test.name for test in node.tests if not node.passes(test)] == []


def test_outputs_are_the_same_bytes_on_one_thread_and_on_four():
    def digests(threads):
        environment = {**os.environ, "POLARS_MAX_THREADS": str(threads)}
        command = [sys.executable, "-m", "tests.data.nodes.digests"]
        found = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
        assert found.pop("threads") == threads
        return found

    on_one = digests(1)
    assert on_one.keys() == MODELS.keys()
    assert digests(4) == on_one


def test_the_packs_nodes_keep_its_ports_and_parameters():
    for declared in (noun["value"] for noun in pack()["nouns"] if noun["slug"].startswith("node.")):
        node = builtin_nodes()[declared["node_id"]]
        for own, theirs in ((node.inputs, declared["inputs"]), (node.outputs, declared["outputs"])):
            assert [(p.name, p.port_type, p.required) for p in own] == [
                (p["name"], p["port_type"], p.get("required", True)) for p in theirs
            ]
        params = {param.name: param for param in node.params}
        for theirs in declared["params"]:
            own = params.pop(theirs["name"])
            facts = ("param_type", "required", "min_value", "max_value")
            assert [getattr(own, fact) for fact in facts] == [theirs.get(fact) for fact in facts], own
            assert own.default == theirs.get("default", "kothar-v1" if own.name == "salt" else None), own
            assert list(own.choices or ()) == theirs.get("choices", []), own
        assert not any(extra.required for extra in params.values())
