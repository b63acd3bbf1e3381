"""Runs a bundle again on this machine: no fleet, no cache, and nothing left behind."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.engine.compiler.plan import Plan, compile_recipe
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.driver import Run
from verbfleet.engine.versions import engine
from verbfleet.errors import Refusal
from verbfleet.interfaces.client.receipts import read_keys
from verbfleet.receipts.bundle import Bundle, open_bundle
from verbfleet.receipts.envelope import OUTPUTS, RECIPE
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.canonical import JsonObject, canonical, parse_json
from verbfleet.schemas.job import JobError, Report
from verbfleet.schemas.outputs import ReadBlob, StoredOutputs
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
    """Whether the outputs are the recorded ones, byte for byte."""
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
            plan = compile_recipe(Recipe.read(parse_json(bundle.read(RECIPE), RECIPE)), catalog)
            replay.engine_differences += _differences({"plan": receipt.plan_sha256}, {"plan": plan.sha256})
            _run(bundle, plan, settings, replay)
        except Refusal as refusal:
            replay.error = JobError.of(refusal)
            if refusal.code == "sandbox_unavailable":
                replay.error.message = UNCONFINED
    return replay


def _run(bundle: Bundle, plan: Plan, settings: Settings, replay: Replay) -> None:
    # VERBFLEET_ALLOW_UNCONFINED_CODE covers the fleet's own nodes, never those in a bundle.
    limits = Limits(
        settings.sandbox_memory_bytes,
        settings.sandbox_output_bytes,
        settings.sandbox_threads,
        allow_unconfined_code=False,
    )
    with (
        tempfile.TemporaryDirectory(prefix="verbfleet-replay-") as scratch,
        closing(Sandbox(limits)) as sandbox,
    ):
        blobs = Blobs(Folder(Path(scratch)))
        for name in bundle.files:
            blobs.put(SCOPE, bundle.read(name, settings.max_input_bytes))
        context = RunContext(SCOPE, SCOPE, settings, sandbox, blobs, _deadline(settings), lambda _: None)
        run = Run(context, plan, bind_entries(plan, bundle.inputs.inputs), cache=None, prove=True)
        outputs = StoredOutputs.model_validate(run.execute())
        replay.output_sha256, replay.sandbox = outputs.sha256, run.sandbox_level
        replay.same = outputs.sha256 == bundle.receipt.output_sha256
        replay.changed_outputs = [] if replay.same else _changed(bundle, outputs, partial(blobs.get, SCOPE))
    replay.engine_differences += _differences(
        {"inputs as read": bundle.receipt.input_sha256}, {"inputs as read": run.inputs["sha256"]}
    )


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


def _changed(bundle: Bundle, outputs: StoredOutputs, read_blob: ReadBlob) -> list[str] | None:
    sizes = (bundle.members[OUTPUTS].size, sum(port.size for port in outputs.by_name().values()))
    if max(sizes) > MAX_COMPARED_BYTES:
        return None
    try:
        before = _by_name(json.loads(bundle.read(OUTPUTS)))
    except (ValueError, AttributeError, RecursionError):
        raise Refusal(f"{OUTPUTS} does not hold outputs by step and port", code="bundle_malformed") from None
    after = _by_name(json.loads(b"".join(outputs.document(read_blob))))
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def _by_name(outputs: JsonObject) -> dict[str, bytes]:
    return {
        f"{step}.{port}": canonical(value) for step, ports in outputs.items() for port, value in ports.items()
    }
