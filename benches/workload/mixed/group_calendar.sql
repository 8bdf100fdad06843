-- Groups on computed keys: 8,760 hours.
select cast(happened_at as date) as day, extract(hour from happened_at) as hour, count(*) as events,
    sum(case when kind = 'purchase' then amount else 0 end) as revenue
from events
group by 1, 2
order by day, hour;
