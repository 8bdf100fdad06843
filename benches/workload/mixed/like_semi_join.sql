-- A search of titles chooses the keys of a semi join on strings.
select kind, count(*) as events, sum(quantity) as items
from events
where sku in (select sku from products where title like '%steel%lamp%' and title not like 'small%')
group by kind
order by kind;
