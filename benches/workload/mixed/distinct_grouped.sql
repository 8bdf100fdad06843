-- A distinct count in each of 200 skewed groups.
select country, count(distinct user_id) as users, count(*) as events
from events
group by country
order by users desc, country;
