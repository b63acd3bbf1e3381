recipe_id: second-sheet
title: Budget against actuals
goal: Compare two sheets of one workbook, by cost centre.
steps:
  - step_id: budget
    node_id: ingest.dataset
  - step_id: actuals
    node_id: ingest.dataset
    params: {sheet: Actuals}
  - step_id: variance
    sql: |
      select cost_centre, planned, sum(spent) as spent, planned - sum(spent) as remaining
      from budget join actuals using (cost_centre) group by cost_centre, planned
