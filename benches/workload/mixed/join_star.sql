-- Four dimensions, three of them filtered.
select c.channel, p.category, sum(e.amount) as amount, count(*) as events
from events e
    join users u on e.user_id = u.user_id
    join products p on e.sku = p.sku
    join campaigns c on e.campaign_id = c.campaign_id
    join merchants m on e.merchant_id = m.merchant_id
where u.birth_year between 1980 and 1999 and p.price > 100 and m.sector <> 'Sector 3'
group by c.channel, p.category
order by channel, category;
