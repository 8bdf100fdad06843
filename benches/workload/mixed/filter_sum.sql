-- A selective filter on unsorted columns, with NULLs in the sum.
select count(*) as purchases, count(amount) as priced, sum(amount * quantity) as revenue
from events
where kind = 'purchase' and quantity >= 3 and country <> 'Country 0';
