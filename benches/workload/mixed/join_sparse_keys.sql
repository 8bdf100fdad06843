-- Every row probes ten million sparse keys.
select u.tier, count(*) as events, sum(e.amount) as amount, avg(2025 - u.birth_year) as age
from events e join users u on e.user_id = u.user_id
group by u.tier
order by tier;
