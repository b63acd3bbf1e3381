-- Each payment in euros, at the last rate that was published on or before its day.
select payment_id, paid_on, payments.currency, amount, round(amount * eur_rate, 2) as eur
from payments asof left join rates on payments.currency = rates.currency and paid_on >= valid_from
order by payment_id
