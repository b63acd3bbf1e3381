recipe_id: growth
title: Revenue, growth and the year so far
goal: Sum what was sold in each month, with its growth and a running total.
steps:
  - step_id: monthly
    sql: |
      select date_trunc('month', ordered_on)::date as month, sum(quantity * unit_price) as revenue
      from orders where status <> $skip group by all
    params: {skip: refunded}
  - step_id: growth
    sql: |
      select *, round(revenue / lag(revenue) over by_month - 1, 3) as growth, sum(revenue) over by_month as so_far
      from monthly window by_month as (order by month)
