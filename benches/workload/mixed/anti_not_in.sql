-- NOT IN, where the key that is looked up can be NULL.
select kind, count(*) as events
from events
where user_id not in (select user_id from tickets where status = 'open')
group by kind
order by kind;
