"""Digests each node's outputs on many rows. A process, since Polars fixes its threads at import."""

import hashlib
import json
import random

import polars as pl

from tests.data.nodes.cases import generated_params
from tests.data.nodes.model import MODELS
from tests.support.node_calls import rendered_outputs, run_node
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.records.values import Records

HEIGHT = 130_000
"""Past 100,000 rows Polars splits a group-by among its threads."""


def main():
    r = random.Random(5)
    columns = {
        "a": pl.Series([r.uniform(-1, 1) * 10.0 ** r.randint(-3, 9) for _ in range(HEIGHT)]),
        "b": pl.Series([r.choice([0, 1, None]) for _ in range(HEIGHT)]),
        "c": pl.Series([r.random() for _ in range(HEIGHT)]),
        "k": pl.Series([f"a{r.randrange(2000)}" for _ in range(HEIGHT)]),
        "j": pl.Series([r.randrange(50) for _ in range(HEIGHT)]),
    }
    lookup = Records({"k": columns["k"][:3000], "j": columns["j"][:3000], "z": columns["c"][:3000]}, 3000)
    digests = {"threads": pl.thread_pool_size()}
    for node_id in MODELS:
        node = builtin_nodes()[node_id]
        params = generated_params(random.Random(node_id), *columns)[node_id] | CHOSEN.get(node_id, {})
        if any(param.name == "on_violation" for param in node.params):
            params["on_violation"] = "drop"
        values = dict(
            zip((port.name for port in node.inputs), [Records(columns, HEIGHT), lookup], strict=False)
        )
        outputs = {port: narrowed(value) for port, value in run_node(node_id, values, params).items()}
        digests[node_id] = hashlib.sha256(b"".join(rendered_outputs(node_id, outputs).values())).hexdigest()
    print(json.dumps(digests))


def narrowed(value):
    """Every 97th row shows a change of order, and spares the test most of its rendering."""
    if isinstance(value, Records) and value.height > 10_000:
        columns = {name: column.gather_every(97) for name, column in value.columns.items()}
        return Records(columns, len(range(0, value.height, 97)))
    return value


CHOSEN = {
    "agg.group_by": {
        "group_fields": ["j"],
        "sum_fields": ["a"],
        "mean_fields": ["c"],
        "median_fields": ["a"],
    },
    "feature.arithmetic": {"op": "add", "fields": ["a", "b", "c"]},
    "join.on_keys": {"left_fields": ["k"], "right_fields": [], "how": "full"},
    "shape.rename": {"new_names": ["x", "y"]},
    "shape.sort": {"fields": ["j", "b"], "limit": None},
}

if __name__ == "__main__":
    main()
