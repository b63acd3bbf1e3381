recipe_id: monthly-revenue
title: Monthly revenue by region
goal: Sum quantity times price for each month and region, leaving out refunded orders.
steps:
  - step_id: orders
    node_id: ingest.csv_rows

  - step_id: sold
    node_id: filter.by_value
    in: {rows: orders.rows}
    params: {field: status, values: [refunded], ignore_case: true, exclude: true}

  - step_id: priced
    node_id: feature.arithmetic
    in: {rows: sold.passed}
    params: {fields: [quantity, unit_price], op: multiply, output_field: revenue}

  - step_id: dated
    node_id: date.bucket
    in: {rows: priced.rows}
    params: {field: ordered_on, unit: month}

  - step_id: grouped
    node_id: agg.group_by
    in: {rows: dated.rows}
    params: {group_fields: [month, region], sum_fields: [revenue]}

  - step_id: sorted
    node_id: shape.sort
    in: {rows: grouped.rows}
    params: {fields: [month, region]}

  # Nothing consumes these rows, so they are an output, and --out writes them as CSV.
  - step_id: revenue
    node_id: shape.rename
    in: {rows: sorted.rows}
    params: {fields: [count, revenue_sum], new_names: [orders, revenue]}

  - step_id: table
    node_id: format.table
    in: {rows: sorted.rows}

  - step_id: overall
    node_id: agg.totals
    in: {rows: priced.rows}
    params: {sum_fields: [revenue]}

  - step_id: report
    node_id: format.markdown_report
    in: {summary_table: table.table, headline_metrics: overall.totals}
    params: {title: Monthly revenue by region, max_rows: 200}
