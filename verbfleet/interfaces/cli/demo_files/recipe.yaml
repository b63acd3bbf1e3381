recipe_id: rainfall
title: Seattle's wettest months
goal: Find each year's wettest month, and its share of that year's rain.
steps:
  - step_id: monthly
    sql: |
      select year(date) as year, month(date) as month,
             sum(precipitation) as rain_mm, count(*) filter (precipitation >= $wet_mm) as wet_days
      from weather group by all
    params: {wet_mm: 1}
  - step_id: wettest
    sql: |
      select *, round(100 * rain_mm / sum(rain_mm) over (partition by year), 1) as percent_of_year
      from monthly
      qualify row_number() over (partition by year order by rain_mm desc) = 1
