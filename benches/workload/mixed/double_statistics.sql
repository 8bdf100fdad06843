-- Arithmetic on doubles with NULLs, in a few groups.
select kind, avg(latency) as mean, avg(latency * latency) - avg(latency) * avg(latency) as variance,
    min(latency) as fastest, max(latency) as slowest, sum(score * latency) / sum(score) as weighted
from events
group by kind
order by kind;
