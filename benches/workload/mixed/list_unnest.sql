-- A row for each item of a list of strings.
select label, count(*) as baskets
from (select unnest(labels) as label from baskets)
group by label;
