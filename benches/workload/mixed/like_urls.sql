-- Substring searches in long strings.
select country, count(*) as events
from events
where url like '%/garden/%ref=mail%' or url like '%7f3a%'
group by country
order by events desc, country;
