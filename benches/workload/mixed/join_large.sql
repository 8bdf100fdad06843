-- Every row probes 24 million sparse keys.
select s.device, e.kind, count(*) as events, avg(s.seconds) as seconds
from events e join sessions s on e.session_id = s.session_id
group by s.device, e.kind
order by device, kind;
