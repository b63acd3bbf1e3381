"""Which node bridges two port types."""

from collections.abc import Collection, Mapping

from verbfleet.schemas.contract import Contract, PortType, can_feed

FIRST_CHOICES = ("format.table", "ingest.csv_rows", "agg.totals", "format.chart")
MOST_NAMED = 2


def converter_hint(given: Collection[PortType], wanted: PortType, catalog: Mapping[str, Contract]) -> str:
    """Such as "a step of format.table makes table from records". Empty if no node does."""
    found = []
    for node in catalog.values():
        needs = [port for port in node.inputs if port.required]
        if (
            len(needs) == 1
            and not node.quarantined
            and node.outputs[0].port_type == wanted != needs[0].port_type
        ):
            kind = next((kind for kind in given if can_feed(kind, needs[0].port_type)), None)
            found += [(node.node_id not in FIRST_CHOICES, node.node_id, kind)] if kind else []
    if not found:
        return ""
    kind = min(found)[2]
    names = [name for _, name, its_kind in sorted(found) if its_kind == kind][:MOST_NAMED]
    return f"a step of {' or '.join(names)} makes {wanted} from {kind}"
