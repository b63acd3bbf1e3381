recipe_id: refunds
title: Refunded tax by order
goal: Sum the tax that has been refunded for each order.
steps:
  - step_id: read
    node_id: ingest.csv_rows
  - step_id: tax
    node_id: shop.add_vat
    in: {rows: read.rows}
  - step_id: sum
    node_id: agg.group_summary
    in: {rows: tax.rows}
    params: {group_field: order, value_field: vat}
  - step_id: report
    node_id: format.markdown_report
    in: {summary_table: sum.summary_table, headline_metrics: sum.agg_stats}
    params: {title: Refunded tax by order}
