-- Joins each group's strings in order.
select length(cities) as letters, count(*) as buyers, min(cities) as first
from (select string_agg(address.city, ', ' order by opened_at, basket_id) as cities from baskets group by buyer)
group by 1;
