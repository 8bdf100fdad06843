-- Each event meets about three tags of its product.
select t.tag, count(*) as events, sum(e.amount) as amount
from events e join tags t on e.sku = t.sku
where e.kind <> 'view'
group by t.tag
order by events desc, tag
limit 50;
