"""A pack's nodes, from a pack that has a library of its own beside it."""

import importlib
import json
import subprocess
import sys

import duckdb
import pytest

from tests.support.flows import first_rows
from tests.support.packs import register
from tests.support.recipes import recipe, step
from verbfleet.errors import Misconfigured
from verbfleet.testing import Harness

INIT = """
import os
from verbfleet import Pack

assert os.environ["PATH"], "the sandbox ran the module of the verbs"
pack = Pack("{name}", version="1")
pack.nodes("{name}_pack.nodes")
"""
NODES = """
import socket
import polars as pl
import own_library
from verbfleet.nodes import Param, Port, SelfTest, StepFailure, node

def ports(kind, name="rows"):
    return [Port(name, kind, "")]

@node("lib.scale", inputs=ports("records"), outputs=ports("records"),
      tests=[SelfTest("one", {"rows": [{"n": 0}]}, {"rows": [{"n": 0, "scaled": 0}]})])
def scale(rows):
    return {"rows": rows.with_columns(scaled=pl.col("n") * own_library.FACTOR)}

@node("lib.doubled", inputs=ports("dataset"), outputs=ports("dataset"), tests=[])
def doubled(rows):
    return {"rows": rows.with_columns(pl.col("price") * 2)}

@node("lib.count", inputs=ports("dataset"), outputs=ports("metrics", "found"), tests=[])
def count(rows):
    return {"found": {"rows": rows.select(pl.len()).collect().item()}}

@node("lib.misbehave", inputs=ports("text", "how"), outputs=ports("json", "found"), tests=[])
def misbehave(how):
    if how == "refuse":
        raise StepFailure("that will not do")
    if how == "socket":
        socket.socket()
    return {"wrong": 1} if how == "port" else {"found": [open(how).read()]}
"""


def installed(folder, patch, name, nodes):
    (package := folder / f"{name}_pack").mkdir()
    (package / "__init__.py").write_text(INIT.format(name=name))
    (package / "nodes.py").write_text(nodes)
    register(folder, name, f"{name}_pack:pack")
    patch.syspath_prepend(folder)
    patch.delitem(sys.modules, f"{name}_pack", raising=False)
    return importlib.import_module(f"{name}_pack").pack


def install_library(folder, version, factor):
    (info := folder / "own_library-1.dist-info").mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: own-library\nVersion: {version}\n")
    (info / "RECORD").write_text("own_library.py,,\n")
    (folder / "own_library.py").write_text(f"FACTOR = {factor}\n")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("packs")


@pytest.fixture(scope="module")
def fleet(folder):
    with pytest.MonkeyPatch.context() as patch:
        install_library(folder, "1", 10)
        pack = installed(folder, patch, "lib", NODES)
        with (folder / "lib-1.dist-info/METADATA").open("a") as file:
            file.write("Requires-Dist: Own_Library>=1\nRequires-Dist: verbfleet\n")
        with Harness(pack, home=folder / "home") as fleet:
            yield fleet


SCALE = recipe(step("scale", "lib.scale"))
ROWS = [{"n": 1, "z": 1, "any": {"a": 1}}, {"n": 2, "z": 0.5, "any": "text"}]


def test_records_keep_the_columns_that_a_node_leaves_alone_and_the_emitted_module_agrees(
    fleet, folder, tmp_path
):
    job = fleet.run(SCALE, {"rows": ROWS})
    expected = [row | {"scaled": row["n"] * 10} for row in ROWS]
    assert json.dumps(job.outputs["scale"]["rows"], sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert (job.receipt.proof, fleet.run(SCALE, {"rows": ROWS}).receipt.memo_hits) == ("full", ["scale"])

    module = fleet.download(
        {"$blob": fleet.perform("compile-recipe", {"recipe": SCALE}).result["emitted_python_ref"]}
    )
    assert b"from lib_pack.nodes import scale" in module and b'"lib==1"' in module
    (tmp_path / "emitted.py").write_bytes(module)
    (tmp_path / "inputs.json").write_text(json.dumps({"rows": ROWS}))
    command, env = (
        [sys.executable, "emitted.py", "--inputs", "inputs.json"],
        {"PYTHONPATH": folder, "PATH": "/"},
    )
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, env=env)) == job.outputs


def test_a_dataset_keeps_its_types_between_queries(fleet):
    query = "select i, (i / 4)::decimal(9, 2) price, date '2026-01-01' + i::int as day from range(3000) t(i)"
    steps = [
        {"step_id": "made", "sql": query},
        step("twice", "lib.doubled", {"rows": "made.rows"}),
        {"step_id": "sum", "sql": "select sum(price)::varchar total, max(day)::varchar as last from twice"},
    ]
    job = fleet.run(recipe(*steps))
    ((total, last),) = duckdb.sql(
        f"select sum(price * 2)::varchar, max(day)::varchar from ({query})"
    ).fetchall()
    assert first_rows(fleet, job, "sum") == [{"total": total, "last": last}], job.error
    counted = fleet.run(recipe(step("count", "lib.count")), {"rows": "a,b\n1,2\n3,4\n"})
    assert counted.outputs == {"count": {"found": {"rows": 2}}}, counted.error


def test_a_node_is_confined_and_its_faults_are_named(fleet, folder):
    (beside := folder / "secret.txt").write_text("secret")
    for how, why in (
        ("refuse", "(lib.misbehave): that will not do"),
        ("port", "returned ['wrong'], and declares the outputs ['found']"),
        ("socket", "PermissionError"),
        (str(beside), "PermissionError"),
    ):
        job = fleet.run(recipe(step("bad", "lib.misbehave")), {"how": how})
        assert job.outcome == "blocked" and why in job.error.message


@pytest.fixture
def undoing_edits(fleet, folder):
    yield
    install_library(folder, "1", 10)
    (folder / "lib_pack/nodes.py").write_text(NODES)
    fleet._fleet.resources.sandbox.close()


def test_no_stale_result_follows_a_change_of_the_pack_or_its_library(fleet, folder, undoing_edits):
    def restarted():
        pack = importlib.reload(sys.modules["lib_pack"]).pack
        with Harness(pack, home=folder / "home") as other:
            return other.run(SCALE, {"rows": [{"n": 1}]})

    first = fleet.run(SCALE, {"rows": [{"n": 1}]})
    install_library(folder, "2", 100)
    second = restarted()
    (folder / "lib_pack/nodes.py").write_text(NODES.replace("* own_library", "* -own_library"))
    third = restarted()
    assert [job.outputs["scale"]["rows"][0]["scaled"] for job in (first, second, third)] == [10, 100, -100]
    assert len({job.receipt.nodes["lib.scale"] for job in (first, second, third)}) == 3

    fleet._fleet.resources.sandbox.close()
    assert "have changed since this worker started" in fleet.run(SCALE, {"rows": [{"n": 5}]}).error.message


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        (NODES, "No module named 'own_library'"),
        (NODES.replace("import own_library", "own_library = pl"), "the node id 'lib.scale' must be new"),
        (
            NODES.replace("import own_library", "").replace("lib.", "bad."),
            "bad.scale fails its self-test one: NameError",
        ),
    ],
    ids=["import", "id", "self-test"],
)
def test_nodes_that_do_not_load_say_why(tmp_path, monkeypatch, nodes, why):
    with pytest.raises(Misconfigured, match=why):
        Harness(installed(tmp_path, monkeypatch, "bad", nodes))
