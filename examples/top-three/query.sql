-- The three products that earn most in each region.
select region, product, sum(quantity * unit_price) as revenue
from orders
where status = 'paid'
group by region, product
qualify row_number() over (partition by region order by revenue desc) <= 3
order by region, revenue desc
