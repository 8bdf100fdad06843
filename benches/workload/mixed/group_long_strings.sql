-- Millions of groups on a string of about 50 bytes.
select url, count(*) as visits, avg(latency) as latency
from events
group by url
order by visits desc, url
limit 100;
