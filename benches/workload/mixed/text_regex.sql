-- Groups of regular expressions, extracted and replaced.
select regexp_extract(referrer, 'ref=(\w+)', 1) as source,
    regexp_replace(referrer, '^https?://[^/]+/([a-z]+)/.*$', '\1') as section, count(*) as baskets
from baskets
group by 1, 2;
