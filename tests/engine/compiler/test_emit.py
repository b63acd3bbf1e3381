import ast
import json
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support.recipes import AB, DIGEST, TRIAGE, bundled, samples
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.emit import emit_module
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.sources import definitions, gather
from verbfleet.schemas.canonical import sha256
from verbfleet.schemas.recipe import Recipe

# Runs the module as a script, in an interpreter where importing verbfleet fails.
WITHOUT_VERBFLEET = "import runpy, sys; sys.modules['verbfleet'] = None; del sys.argv[0]; "
AS_SCRIPT = WITHOUT_VERBFLEET + "runpy.run_path(sys.argv[0], run_name='__main__')"


def source_of(document):
    return emit_module(compile_recipe(Recipe.read(document), builtin_catalog())).source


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
    assert source.startswith('# /// script\n# requires-python = ">=3.11"\n# dependencies = ["polars')
    assert f"def {builtin_catalog()['text.regex_extract'].function_name}(" in source
    assert f"def {builtin_catalog()['feature.rolling_zscore'].function_name}(" not in source


def test_a_recipes_text_stays_data():
    hostile = "'''\"\"\"\n); raise SystemExit  # \\"
    document = {**bundled(DIGEST, digest_report={"title": hostile}), "recipe_id": hostile, "title": hostile}
    tree = ast.parse(source_of(document))
    assert sum(isinstance(node, ast.Constant) and node.value == hostile for node in ast.walk(tree)) == 2


def test_a_top_level_name_means_one_thing_across_the_runtime_and_nodes():
    meanings = defaultdict(set)
    for definition in definitions():
        for name in definition.names:
            meanings[name].add(definition.source if definition.is_import else definition.module)
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}
    assert not {"run", "STEPS", "ENTRIES", "TERMINALS", "ADOPTED", "entries", "outputs"} & set(meanings)


def test_a_module_of_every_node_uses_no_name_that_it_lacks():
    roots = {contract.function_name for contract in builtin_catalog().values()} | {
        "adopted_node",
        "run_as_script",
    }
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821,F811", "-"]
    done = subprocess.run(command, input=gather(frozenset(roots)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
