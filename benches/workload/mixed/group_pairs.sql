-- Nearly a group for each row, on a sparse key and a string.
select user_id, sku, count(*) as events, max(score) as score
from events
where user_id is not null
group by user_id, sku
having count(*) > 1;
