-- One key has a quarter of the smaller side, and neither side is unique.
select t.status, count(*) as pairs, avg(e.latency) as latency
from events e join tickets t on e.user_id = t.user_id
group by t.status
order by status;
