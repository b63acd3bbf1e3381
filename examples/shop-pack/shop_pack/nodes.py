"""The shop's own nodes. Only the sandbox imports this module."""

import polars as pl
from verbfleet.nodes import Param, Port, SelfTest, StepFailure, node


@node(
    "shop.add_vat",
    inputs=[Port("rows", "records", "Rows with an `amount` that includes tax.")],
    outputs=[Port("rows", "records", "The rows, with `vat`.")],
    params=[Param("rate", "float", "The tax rate in percent.", default=19.0, min_value=0)],
    tests=[
        SelfTest("a fifth", {"rows": [{"amount": 12}]}, {"rows": [{"amount": 12, "vat": 2.0}]}, {"rate": 20})
    ],
)
def add_vat(rows: pl.DataFrame, rate: float) -> dict[str, pl.DataFrame]:
    """Add the tax that each amount includes."""
    if "amount" not in rows.columns:
        raise StepFailure(f"the rows need a column 'amount', and have {rows.columns}")
    return {"rows": rows.with_columns(vat=(pl.col("amount") * rate / (100 + rate)).round(2))}


@node(
    "shop.running_total",
    inputs=[Port("orders", "dataset", "Rows with an `amount`, in the order to add them up.")],
    outputs=[Port("orders", "dataset", "The rows, with `total`.")],
    tests=[
        SelfTest(
            "two rows",
            {"orders": [{"amount": 2}, {"amount": 3}]},
            {"orders": [{"amount": 2, "total": 2}, {"amount": 3, "total": 5}]},
        )
    ],
)
def running_total(orders: pl.LazyFrame) -> dict[str, pl.LazyFrame]:
    """Add up the amounts so far."""
    return {"orders": orders.with_columns(total=pl.col("amount").cum_sum())}
