-- Formats and digests.
select left(md5(printf('%08d-%s', len(cents), referrer)), 1) as digit, count(*) as baskets
from baskets
group by 1;
