-- The first hundred of all rows, by a double, with wide rows.
select event_id, happened_at, url, latency
from events
where latency is not null
order by latency desc, event_id
limit 100;
