recipe_id: reconciliation
title: Invoices against the bank
goal: List, to the cent, each invoice that was not paid exactly, and each payment that has no invoice.
steps:
  - step_id: one_row_each
    node_id: validate.query
    sql: select invoice from invoices group by invoice having count(*) > 1
  - step_id: paid
    sql: select regexp_extract(upper(reference), 'INV-\d+') as invoice, sum(amount) as paid from bank group by all
  - step_id: differences
    sql: |
      select invoice, total, paid, coalesce(paid, 0) - coalesce(total, 0) as difference
      from invoices full join paid using (invoice)
      where total is distinct from paid
  - step_id: balance
    sql: select sum(difference) as difference from differences
outputs: [differences.rows, balance.rows]
