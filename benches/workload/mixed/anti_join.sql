-- Sessions without an event.
select s.device, count(*) as sessions
from sessions s
where not exists (select 1 from events e where e.session_id = s.session_id)
group by s.device
order by device;
