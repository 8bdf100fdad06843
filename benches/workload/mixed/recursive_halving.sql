-- Halves ten million numbers until they are small.
with recursive halved(n, step) as (
    select cents[1], 0 from baskets
    union all
    select n // 2, step + 1 from halved where n > 1000
)
select step, count(*) as numbers, sum(n) as total
from halved
group by step;
