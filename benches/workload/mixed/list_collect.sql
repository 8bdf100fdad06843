-- An ordered list for each of a million groups.
select len(visits) as baskets, count(*) as buyers, max(visits[2]) as second
from (select list(opened_at order by opened_at) as visits from baskets group by buyer)
group by 1;
