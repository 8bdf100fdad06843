-- One week of a year, on the column that the rows are sorted by.
select kind, count(*) as events, sum(amount) as amount
from events
where happened_at >= timestamp '2025-06-02 00:00:00' and happened_at < timestamp '2025-06-09 00:00:00'
group by kind
order by kind;
