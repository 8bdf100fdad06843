-- A page from the middle of a full sort on three keys, two of which have NULLs.
select country, amount, event_id
from events
order by country, amount desc, event_id
limit 1000 offset :half;
