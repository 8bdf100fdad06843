-- A distinct count of long strings.
select kind, count(distinct url) as pages
from events
group by kind
order by kind;
