"""Checks the installed code against the pins file, and runs its own tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import builtin_catalog, pins
from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.engine.compiler.installed import PINNED_FOLDERS, InstalledCode
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.driver import Run
from verbfleet.engine.run.workspace_files import database_options
from verbfleet.engine.versions import environment
from verbfleet.errors import Crashed, Refusal
from verbfleet.sandbox.selftest import sandbox_target
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, pin_of
from verbfleet.schemas.recipe import Recipe

MAX_MISMATCHES = 32


@dataclass(frozen=True)
class Verification:
    report: JsonObject
    sandbox_level: str

    @cached_property
    def body(self) -> bytes:
        return canonical(self.report)

    @cached_property
    def pin(self) -> str:
        return pin_of(self.body)

    @cached_property
    def faults(self) -> list[str]:
        return list(report_faults(self.report))


def report_faults(report: JsonObject) -> Iterator[str]:
    if files := report["module_digests"].get("mismatched"):
        yield f"these files differ from the pins: {', '.join(files)}"
    elif not (report["code_matches"] and report["working_tree_clean"]):
        yield "the code's digest differs from the pins"
    if nodes := report["nodes"].get("mismatched"):
        yield f"these nodes differ from the pins or fail a self-test: {', '.join(nodes)}"
    yield from (
        f"{t['target']}: {t.get('evidence', 'failed')}" for t in report["targets"] if t["result"] == "fail"
    )


def verify_installation(context: RunContext) -> Verification:
    code, pinned = InstalledCode.measure(), pins()
    code_matches = code.sha256 == pinned["tool_code"]["sha256"]
    paths = sorted({*code.files, *pinned["files"]})
    differing = [path for path in paths if code.files.get(path) != pinned["files"].get(path)]
    level, nodes, self_tests = _check_nodes(context)
    targets = {"node self-tests": self_tests}
    if code_matches and self_tests["result"] == "pass":
        targets |= {
            f"recipe {recipe_id}": _check_recipe(context, recipe_id) for recipe_id in bundled_recipes()
        }
        targets["sandbox self-test"] = sandbox_target(context.sandbox, context.pulse)
    else:
        skipped = {"result": "not_run", "evidence": "the code did not verify"}
        targets |= {"bundled recipes": skipped, "sandbox self-test": skipped}
    report = {
        "tool_code": code.tool_code,
        "code_matches": code_matches,
        "working_tree_clean": code.files.keys() == pinned["files"].keys(),
        "module_digests": {
            "checked": len(PINNED_FOLDERS),
            "matched": sum(code.folder(name).sha256 == pinned["modules"][name] for name in PINNED_FOLDERS),
            "mismatched": [clip(path, 120) for path in differing[:MAX_MISMATCHES]],
        },
        "nodes": nodes,
        "targets": [{"target": name, **found} for name, found in targets.items()],
        "environment": environment(),
    }
    return Verification(report, level)


def _check_nodes(context: RunContext) -> tuple[str, JsonObject, JsonObject]:
    """The sandbox's level, the report's `nodes`, and the verdict on the self-tests."""
    level, found, trouble = "none", {}, None
    try:
        with context.sandbox.child(context.pulse, files_of=context.scope) as child:
            request = {"op": "self_test", "database": database_options(context.settings, child)}
            level, found = child.level, child.ask(Frame(request)).header["nodes"]
    except (Crashed, Refusal) as error:
        trouble = error.message
    pinned = pins()["nodes"]
    ids = sorted({*pinned, *found})
    both = [
        (node_id, pinned[node_id], found[node_id])
        for node_id in ids
        if node_id in pinned and node_id in found
    ]
    digests = {i for i, pin, node in both if node["contract"]["code_sha256"] == pin["code_sha256"]}
    contracts = {i for i, pin, node in both if {**node["contract"], "code_sha256": pin["code_sha256"]} == pin}
    passed = {node_id for node_id, node in found.items() if node["tests"] and not node["failed"]}
    nodes = {
        "checked": len(ids),
        "digests_matched": len(digests),
        "contracts_matched": len(contracts),
        "self_tests_passed": len(passed),
        "mismatched": [] if trouble else sorted({*ids} - (digests & contracts & passed))[:MAX_MISMATCHES],
    }
    failed = [f"{node_id} ({name})" for node_id, node in found.items() for name in node["failed"]]
    trouble = trouble or (f"failed: {', '.join(failed)}" if failed else None)
    total = sum(node["tests"] for node in found.values())
    return level, nodes, _verdict(trouble, f"{total} tests of {len(found)} nodes passed")


def _check_recipe(context: RunContext, recipe_id: str) -> JsonObject:
    bundle = bundled_recipes()[recipe_id]
    expected = bundle["expected_run"]["output_sha256"]
    try:
        plan = compile_recipe(Recipe.read(bundle["recipe"]), builtin_catalog())
        outputs = Run(
            context, plan, bind_entries(plan, bundle["sample_inputs"]), cache=None, prove=True
        ).execute()
    except Refusal as refusal:
        return _verdict(refusal.message, "")
    if plan.sha256 != pins()["plans"].get(recipe_id):
        return _verdict("its plan is not the pinned one", "")
    trouble = None if outputs["sha256"] == expected else f"it gave {outputs['sha256']}, not {expected}"
    return _verdict(trouble, f"proved, and gave {expected}")


def _verdict(trouble: str | None, evidence: str) -> JsonObject:
    return {"result": "fail" if trouble else "pass", "evidence": clip(trouble or evidence, 2000)}
