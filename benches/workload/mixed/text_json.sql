-- Takes two values out of JSON text.
select details ->> 'coupon' as coupon, sum((details ->> '$.screen.width')::int) as width
from baskets
group by 1;
