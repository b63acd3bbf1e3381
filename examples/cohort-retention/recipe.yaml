recipe_id: cohort-retention
title: Retention by first month
goal: For the customers who first ordered in each month, show the share who ordered again in each later month.
steps:
  - step_id: active
    sql: |
      select customer_id, month, min(month) over (partition by customer_id) as cohort
      from (select distinct customer_id, date_trunc('month', ordered_on)::date as month from orders)
  - step_id: retention
    sql: |
      select cohort, datediff('month', cohort, month) as months_later, count(*) as customers,
             round(count(*) / max(count(*)) over (partition by cohort), 3) as retained
      from active group by cohort, months_later
