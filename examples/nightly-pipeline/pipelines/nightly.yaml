cron: 30 2 * * *
tz: Europe/Berlin
request:
  recipe: sales
  inputs:
    orders: {$source: lake, path: "orders/*.csv"}
  write:
    - {output: totals.rows, to: warehouse, target: daily_sales, mode: merge, keys: [day, region]}
