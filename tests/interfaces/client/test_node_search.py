import pytest

from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.interfaces.client.node_search import ALSO_CALLED, search_nodes


def found(text):
    return [node.node_id for node in search_nodes(text, builtin_catalog().values())]


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("group by", "agg.group_by"),
        ("duplicates", "clean.dedupe_by_key"),
        ("merge two tables", "join.on_keys"),
        ("merge", "join.on_keys"),
        ("Multiply", "feature.arithmetic"),
        ("excel", "ingest.dataset"),
        ("bar chart", "format.chart"),
        ("plo", "format.chart"),
        ("sql", "sql.query"),
        ("vlookup", "join.keyed_enrich"),
    ],
)
def test_a_node_is_found_by_what_people_call_it(text, best):
    assert found(text)[0] == best


def test_every_node_is_the_first_match_for_its_id():
    assert ALSO_CALLED.keys() <= builtin_catalog().keys() and found("zebra") == []
    assert [node_id for node_id in builtin_catalog() if found(node_id)[0] != node_id] == []
