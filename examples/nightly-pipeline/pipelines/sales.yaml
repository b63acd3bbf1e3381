recipe_id: sales
title: Sales by day and region
goal: Check each day's orders, and sum them.
steps:
  - step_id: sound
    node_id: validate.query
    params:
      sql: select * from daily where faults > 0
  - step_id: daily
    each: orders
    sql: |
      select day, region, count(*) as orders, sum(amount) as revenue,
        count(*) filter (region is null or amount is null or amount < 0) as faults
      from orders group by all
  - step_id: totals
    sql: select day, region, sum(orders)::bigint as orders, sum(revenue) as revenue from daily group by all
outputs: [totals.rows]
