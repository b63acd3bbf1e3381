"""Runs a bundle again on this machine: no fleet, no cache, and nothing left behind."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from verbfleet.engine.compiler.catalog import Catalog, builtin_catalog
from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.dataset_reader import DatasetReader
from verbfleet.engine.run.driver import Run
from verbfleet.engine.run.queries import QueryParser
from verbfleet.engine.versions import engine
from verbfleet.errors import Refusal
from verbfleet.interfaces.client.receipts import read_keys
from verbfleet.receipts.bundle import Bundle, open_bundle
from verbfleet.receipts.envelope import OUTPUTS, RECIPE
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.canonical import JsonObject, canonical, parse_json
from verbfleet.schemas.job import JobError, Report
from verbfleet.schemas.outputs import Manifest, StoredOutputs
from verbfleet.schemas.recipe import Recipe
from verbfleet.settings import Settings, load_settings
from verbfleet.store.blobs.folder import Folder
from verbfleet.store.blobs.store import Blobs
from verbfleet.verbs.run_recipe import VERB

SCOPE = "replay"
MAX_COMPARED_BYTES = 32 << 20
UNCONFINED = "this machine cannot confine the bundle's adopted code; replay it on Linux 5.13 or later"


class Difference(Report):
    what: str
    recorded: str | None
    replayed: str | None


class Replay(Report):
    same: bool = False
    """Whether the outputs are the recorded ones, byte for byte or, for a dataset, cell for cell."""
    same_cells_only: list[str] = Field(default_factory=list)
    """Datasets whose cells are the recorded ones, though this engine wrote other bytes."""
    signature_checked: bool
    recorded_output_sha256: str
    output_sha256: str | None = None
    changed_outputs: list[str] | None = None
    """By `step.port`. None if they are too large to tell apart, or the run did not finish."""
    engine_differences: list[Difference]
    sandbox: str | None = None
    error: JobError | None = None
    """Why the run did not finish here."""


def replay_bundle(path: Path, key_files: Iterable[Path] = ()) -> Replay:
    """The bundle is verified first; its signature too, if there are keys."""
    keys = read_keys(key_files) or None
    settings = load_settings()
    with open_bundle(path, keys) as bundle:
        receipt = bundle.receipt
        catalog = builtin_catalog().including(bundle.adopted)
        nodes = {node_id: catalog[node_id].code_sha256 for node_id in receipt.nodes if node_id in catalog}
        replay = Replay(
            signature_checked=keys is not None,
            recorded_output_sha256=receipt.output_sha256,
            engine_differences=_differences(receipt.engine, engine()) + _differences(receipt.nodes, nodes),
        )
        try:
            _run(bundle, catalog, settings, replay)
        except Refusal as refusal:
            replay.error = JobError.of(refusal)
            if refusal.code == "sandbox_unavailable":
                replay.error.message = UNCONFINED
    return replay


def _run(bundle: Bundle, catalog: Catalog, settings: Settings, replay: Replay) -> None:
    # An operator's leave to run their own nodes unconfined is no leave to run a stranger's.
    limits = replace(Limits.of(settings), allow_unconfined_code=False)
    with (
        tempfile.TemporaryDirectory(prefix="verbfleet-replay-") as scratch,
        closing(Sandbox(limits, Path(scratch))) as sandbox,
    ):
        settings = settings.model_copy(update={"work_dir": Path(scratch)})
        context = RunContext(
            SCOPE, SCOPE, settings, sandbox, Blobs(Folder(Path(scratch))), _deadline(settings), lambda _: None
        )
        recipe = Recipe.read(parse_json(bundle.read(RECIPE), RECIPE))
        plan = compile_recipe(recipe, catalog.with_parser(QueryParser(context)))
        replay.engine_differences += _differences({"plan": bundle.receipt.plan_sha256}, {"plan": plan.sha256})
        _store(
            bundle,
            bundle.files,
            context,
            settings.max_dataset_bytes if plan.uses_files else settings.max_input_bytes,
        )
        run = Run(context, plan, bind_entries(plan, bundle.inputs.inputs), cache=None, prove=True)
        outputs = StoredOutputs.model_validate(run.execute())
        replay.output_sha256, replay.sandbox = outputs.sha256, run.sandbox_level
        replay.same, replay.changed_outputs = outputs.sha256 == bundle.receipt.output_sha256, []
        if not replay.same:
            _compare(bundle, outputs, context, replay)
    replay.engine_differences += _differences(
        {"inputs as read": bundle.receipt.input_sha256}, {"inputs as read": run.inputs["sha256"]}
    )


def _store(bundle: Bundle, names: Iterable[str], context: RunContext, max_bytes: int) -> None:
    for name in names:
        with tempfile.TemporaryFile(dir=context.settings.work_path) as file:
            bundle.copy(name, file, max_bytes)
            file.seek(0)
            context.blobs.put_stream(SCOPE, file, max_bytes)


def _deadline(settings: Settings) -> Callable[[], None]:
    seconds = settings.max_elapsed_seconds or VERB.max_elapsed_seconds
    due = time.monotonic() + seconds

    def pulse() -> None:
        if time.monotonic() > due:
            message = f"the replay ran past {seconds:g} s; VERBFLEET_MAX_ELAPSED_SECONDS allows more"
            raise Refusal(message, code="time_limit_exceeded")

    return pulse


def _differences(recorded: Mapping[str, str], replayed: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(what=name, recorded=recorded.get(name), replayed=replayed.get(name))
        for name in {**recorded, **replayed}
        if recorded.get(name) != replayed.get(name)
    ]


def _compare(bundle: Bundle, outputs: StoredOutputs, context: RunContext, replay: Replay) -> None:
    sizes = (bundle.members[OUTPUTS].size, sum(port.size for port in outputs.by_name().values()))
    if max(sizes) > MAX_COMPARED_BYTES:
        replay.changed_outputs = None
        return
    try:
        before = _by_name(json.loads(bundle.read(OUTPUTS)))
    except (ValueError, AttributeError, RecursionError):
        raise Refusal(f"{OUTPUTS} does not hold outputs by step and port", code="bundle_malformed") from None
    after = _by_name(json.loads(b"".join(outputs.document(partial(context.blobs.get, SCOPE)))))
    changed = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    _store(bundle, bundle.output_parts, context, context.settings.max_dataset_bytes)
    for name, stored in outputs.by_name().items():
        if name in changed and name in before and stored.port_type == "dataset":
            recorded = Manifest.parse(
                json.loads(before[name]), f"{name} in {OUTPUTS}", code="bundle_malformed"
            ).to_json()
            if (
                recorded["columns"] == stored.value["columns"]
                and DatasetReader(context).compare(recorded, stored.value)["same_order"]
            ):
                replay.same_cells_only.append(name)
    replay.changed_outputs = [name for name in changed if name not in replay.same_cells_only]
    replay.same = bool(replay.same_cells_only) and not replay.changed_outputs


def _by_name(outputs: JsonObject) -> dict[str, bytes]:
    return {
        f"{step}.{port}": canonical(value) for step, ports in outputs.items() for port, value in ports.items()
    }
