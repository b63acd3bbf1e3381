recipe_id: error-rate
title: 5xx rate per endpoint
goal: From an access log, give each endpoint's share of server errors and its slowest responses.
steps:
  - step_id: requests
    node_id: text.regex_extract
    params:
      # The common log format, followed by the response time. The query string is no part of the endpoint.
      pattern: '"(?P<method>[A-Z]+) (?P<endpoint>[^ ?]+)\S* HTTP/[\d.]+" (?P<status>\d{3}) \S+ (?P<ms>\d+)'

  - step_id: flagged
    node_id: feature.flag
    in: {rows: requests.rows}
    params: {field: status, min_value: 500, max_value: 599, output_field: failed}

  # The mean of a flag is a rate.
  - step_id: grouped
    node_id: agg.group_by
    in: {rows: flagged.rows}
    params: {group_fields: [endpoint], mean_fields: [failed], quantile_fields: [ms], quantiles: "0.95"}

  - step_id: named
    node_id: shape.rename
    in: {rows: grouped.rows}
    params: {fields: [count, failed_mean], new_names: [requests, error_rate]}

  - step_id: worst_first
    node_id: shape.sort
    in: {rows: named.rows}
    params: {fields: [error_rate, endpoint], order: [desc, asc]}

  - step_id: table
    node_id: format.table
    in: {rows: worst_first.rows}

  - step_id: overall
    node_id: agg.totals
    in: {rows: flagged.rows}
    params: {mean_fields: [failed]}

  - step_id: report
    node_id: format.markdown_report
    in: {summary_table: table.table, headline_metrics: overall.totals}
    params: {title: 5xx rate per endpoint}
