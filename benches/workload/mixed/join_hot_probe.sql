-- One key has 40% of the larger side.
select m.sector, count(*) as events, sum(e.amount * m.fee) as fees
from events e join merchants m on e.merchant_id = m.merchant_id
group by m.sector
order by sector;
