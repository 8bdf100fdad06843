-- Over twenty million groups, reduced to a histogram.
select events, count(*) as sessions, sum(items) as items
from (select session_id, count(*) as events, sum(quantity) as items from events group by session_id) as visits
group by events
order by events;
