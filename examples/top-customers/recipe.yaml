recipe_id: top-customers
title: Top ten customers
goal: Rank customers by the sum of their invoices, and name the first ten.
steps:
  - step_id: invoices
    node_id: ingest.csv_rows

  - step_id: customers
    node_id: ingest.csv_rows

  - step_id: spending
    node_id: agg.group_by
    in: {rows: invoices.rows}
    params: {group_fields: [customer_id], sum_fields: [amount], max_fields: [amount]}

  - step_id: top_ten
    node_id: shape.sort
    in: {rows: spending.rows}
    params: {fields: [amount_sum, customer_id], order: [desc, asc], limit: 10}

  - step_id: named
    node_id: join.on_keys
    in: {left_rows: top_ten.rows, right_rows: customers.rows}
    params: {left_fields: [customer_id], right_fields: [id]}

  - step_id: table
    node_id: format.table
    in: {rows: named.rows}
    params: {fields: [customer_id, name, country, count, amount_sum, amount_max]}

  - step_id: overall
    node_id: agg.totals
    in: {rows: invoices.rows}
    params: {sum_fields: [amount], distinct_fields: [customer_id]}

  - step_id: report
    node_id: format.markdown_report
    in: {summary_table: table.table, headline_metrics: overall.totals}
    params: {title: Top ten customers}
