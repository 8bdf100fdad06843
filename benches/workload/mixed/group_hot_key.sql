-- 50,000 groups on a sparse key; one of them has 40% of the rows.
select merchant_id, count(*) as events, sum(amount) as amount, min(happened_at) as first_seen
from events
group by merchant_id;
