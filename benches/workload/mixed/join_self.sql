-- A many-to-many join of the facts to themselves, with an inequality.
select bought.country, count(*) as pairs
from events bought join events seen on bought.session_id = seen.session_id and seen.happened_at < bought.happened_at
where bought.kind = 'purchase' and seen.kind = 'view'
group by bought.country
order by pairs desc, country;
