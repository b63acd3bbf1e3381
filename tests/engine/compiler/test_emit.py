import ast
import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.recipes import AB, DIGEST, TRIAGE, bundled, recipe, samples, step
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import builtin_catalog, pins
from verbfleet.engine.compiler.emit import ADOPTED_NODE, DATASET_PORTS, READ_ANY_FILE, SCRIPT, emit_module
from verbfleet.engine.compiler.flatten import flatten
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.sources import Symbol
from verbfleet.schemas.canonical import sha256
from verbfleet.schemas.recipe import Recipe

# Runs the module as a script, in an interpreter where importing verbfleet fails.
WITHOUT_VERBFLEET = "import runpy, sys; sys.modules['verbfleet'] = None; del sys.argv[0]; "
AS_SCRIPT = WITHOUT_VERBFLEET + "runpy.run_path(sys.argv[0], run_name='__main__')"


def source_of(document):
    return emit_module(compile_recipe(Recipe.read(document), builtin_catalog()))


def run_script(folder, document, *arguments):
    (folder / "module.py").write_text(source_of(document))
    command = [sys.executable, "-I", "-c", AS_SCRIPT, "module.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True)


@pytest.mark.parametrize("recipe_id", [TRIAGE, AB])
def test_the_module_runs_alone_and_gives_the_same_digest(recipe_id, tmp_path):
    (tmp_path / "inputs.json").write_text(json.dumps(samples(recipe_id)))
    done = run_script(tmp_path, bundled(recipe_id), "--inputs", "inputs.json")
    assert sha256(done.stdout) == bundled_recipes()[recipe_id]["expected_run"]["output_sha256"], done.stderr


def test_the_script_reads_files_and_names_a_failing_step(tmp_path):
    (tmp_path / "notes.txt").write_text(samples(DIGEST)["raw_text"])
    done = run_script(
        tmp_path, bundled(DIGEST, dedupe_docs={"key_field": "dock_id"}), "-i", "raw_text=notes.txt"
    )
    assert done.returncode == 1
    assert done.stderr.startswith(b"error: step 'dedupe_docs':")


def test_it_holds_only_the_nodes_that_it_uses_and_declares_polars():
    source = source_of(bundled(DIGEST))
    assert source.startswith('# /// script\n# requires-python = ">=3.11"\n# dependencies = [')
    assert '"polars>=' in source.splitlines()[2]
    assert f"def {builtin_catalog()['text.regex_extract'].function_name}(" in source
    assert f"def {builtin_catalog()['feature.rolling_zscore'].function_name}(" not in source


def test_a_recipes_text_stays_data():
    hostile = "'''\"\"\"\n); raise SystemExit  # \\"
    document = {**bundled(DIGEST, digest_report={"title": hostile}), "recipe_id": hostile, "title": hostile}
    tree = ast.parse(source_of(document))
    assert sum(isinstance(node, ast.Constant) and node.value == hostile for node in ast.walk(tree)) == 2


def test_a_module_of_every_node_uses_no_name_that_it_lacks():
    nodes = {Symbol(found["module"], key.split()[1]) for key, found in pins()["functions"].items()}
    source = flatten(frozenset({*nodes, ADOPTED_NODE, READ_ANY_FILE, SCRIPT, DATASET_PORTS})).source
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F401,F821,F811", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert not re.search(r"^\s*(from|import) verbfleet", source, re.MULTILINE)


def test_the_header_names_every_library_that_the_module_imports():
    source = source_of(recipe(step("tidy", "clean.dedupe_by_key", key_field="id")))
    declared = tomllib.loads(re.search(r"# (dependencies = .*)", source)[1])["dependencies"]
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE)) - sys.stdlib_module_names
    names = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in declared}
    assert {"polars", "fastexcel"} <= imported <= names
