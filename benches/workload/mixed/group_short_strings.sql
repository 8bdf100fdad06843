-- About a thousand skewed groups on two string keys, one of which has NULLs.
select country, kind, count(*) as events, avg(score) as score, max(amount) as largest
from events
group by country, kind
order by country, kind;
