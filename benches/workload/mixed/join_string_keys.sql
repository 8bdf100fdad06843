-- A join on a string with two million values.
select p.category, sum(p.price * e.quantity) as list_value, count(*) as events
from events e join products p on e.sku = p.sku
group by p.category
order by list_value desc, category;
