-- Ten million groups on a sparse key with NULLs, all of them returned.
select user_id, count(*) as events, sum(amount) as amount
from events
group by user_id;
