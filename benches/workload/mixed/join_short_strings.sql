-- A join on a string with 200 values.
select c.region, count(*) as events, sum(e.amount * c.tax_rate) as tax
from events e join countries c on e.country = c.country
group by c.region
order by region;
