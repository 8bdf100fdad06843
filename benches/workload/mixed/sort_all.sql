-- A full sort that returns every row.
select event_id, score
from events
order by score, event_id;
