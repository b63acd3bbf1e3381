-- A row for each line of each order, from the JSON that an API returned.
select id, customer.name as customer, customer.address.city as city, line.sku, line.qty * line.price as amount
from (select *, unnest(lines) as line from dump)
