-- Splits text, and takes one part.
select string_split(referrer, '/')[4] as section, count(*) as baskets
from baskets
group by 1;
