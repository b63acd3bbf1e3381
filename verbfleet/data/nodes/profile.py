"""Describing a dataset."""

from verbfleet.data.datasets.database import DATABASE, data_errors
from verbfleet.data.datasets.profile import profile_dataset
from verbfleet.data.datasets.values import Dataset
from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.schemas.contract import Port


@node(
    "agg.profile",
    inputs=[Port("rows", "dataset", "The rows to describe.")],
    outputs=[Port("profile", "json", "The number of `rows`, and an object for each of the `columns`.")],
    tests=[
        SelfTest(
            "counts nulls apart from values",
            {"rows": [{"shop": "b"}, {"shop": None}, {"shop": "b"}, {"shop": "a"}]},
            {
                "profile": {
                    "rows": 4,
                    "columns": [
                        {
                            "name": "shop",
                            "type": "VARCHAR",
                            "nulls": 1,
                            "distinct": 2,
                            "estimated": False,
                            "min": "a",
                            "max": "b",
                            "common": [["b", 2], ["a", 1]],
                        }
                    ],
                }
            },
        )
    ],
)
def profile(rows: Dataset) -> Outputs:
    """Describe each column: its type, nulls, distinct values, range and most common values.

    Numbers and times also get a `histogram` of equal bins, and numbers their `mean`. Past five million
    cells, `distinct` is `estimated` for a column with many values. The first 200 columns are described.
    """
    with data_errors():
        return {"profile": profile_dataset(DATABASE.get(), rows)}
