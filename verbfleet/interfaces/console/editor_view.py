"""The editor's page: the catalog, the graph, and one step's panel with its preview."""

from itertools import groupby

from fastapi import Response

from verbfleet.interfaces.console.editing import Editing
from verbfleet.interfaces.console.graph import Card, Graph
from verbfleet.interfaces.console.mending import without_loose_ends
from verbfleet.interfaces.console.previews import Preview, preview
from verbfleet.interfaces.console.visit import Visit
from verbfleet.interfaces.exports.wording import counted
from verbfleet.schemas.canonical import canonical, pin_of
from verbfleet.schemas.contract import Contract

PREVIEW_ROWS = 20
COMMON_NODES = ("sql.query", "format.chart", "format.report")
CATEGORY_ORDER = (
    *("common", "ingest", "sql", "text", "clean", "date", "validate", "filter", "feature", "join", "agg"),
    *("shape", "model", "eval", "format"),
)
"""Roughly as data flows. Any other category follows them."""


def show_editor(
    visit: Visit, pin: str, editing: Editing, *, status: int = 200, refusal: str | None = None
) -> Response:
    draft, catalog, selected = editing.draft, editing.catalog, editing.step.step_id if editing.step else None
    edges, findings = editing.tables.linked.recipe.edges, editing.findings
    usable = sorted((node for node in catalog.values() if not node.quarantined), key=_place_in_catalog)
    is_changed = draft.original not in (None, pin_of(canonical(draft.recipe.to_json())))
    jobs = [findings.latest, *editing.tables.readings.values()]
    return visit.page(
        "editor.html",
        status=status,
        pin=pin,
        editing=editing,
        unplaced=editing.place_faults(),
        graph=Graph(
            [_card(visit, pin, editing, step.step_id) for step in draft.recipe.steps], edges, selected
        ),
        categories=[(name, list(nodes)) for name, nodes in groupby(usable, _category)],
        readers=sorted({edge.dst_step for edge in edges if edge.src_step == selected}),
        step_previews=_previews(visit, editing),
        pending=next((job for job in jobs if job and not job.ended), None),
        has_loose_ends=without_loose_ends(draft.recipe, catalog) != draft.recipe,
        is_changed=is_changed or draft.original_inputs not in (None, draft.run_inputs(catalog)),
        is_saved=any(saved.pin == pin for saved in visit.service.pipelines.library.drafts()),
        refusal=refusal,
    )


def _card(visit: Visit, pin: str, editing: Editing, step_id: str) -> Card:
    tables = editing.tables.linked.recipe.external_inputs
    lacks = any(name.startswith(f"{step_id}.") or f"{step_id}.{name}" in tables for name in editing.missing)
    faults = editing.fault_counts[step_id]
    marks = ("failed", counted(faults, "fault")) if faults else ("", "")
    node_id, href = editing.draft.step(step_id).node_id, visit.url("editor", pin, step=step_id)
    return Card(step_id, node_id, *marks, "needs a file" if lacks else "", href)


def _previews(visit: Visit, editing: Editing) -> list[Preview]:
    """Of the selected step's outputs, in its node's order."""
    if editing.step is None or (found := editing.findings.outputs(editing.step.step_id)) is None:
        return []
    outputs, names = found
    ports = [port.name for port in editing.catalog[editing.step.node_id].outputs if port.name in names]
    return [preview(visit.service, outputs, names[port], 1, PREVIEW_ROWS) for port in ports]


def _category(node: Contract) -> str:
    return "common" if node.node_id in COMMON_NODES else node.category


def _place_in_catalog(node: Contract) -> tuple[int, int, str]:
    category = _category(node)
    return (
        CATEGORY_ORDER.index(category) if category in CATEGORY_ORDER else len(CATEGORY_ORDER),
        COMMON_NODES.index(node.node_id) if category == "common" else 0,
        node.node_id,
    )
