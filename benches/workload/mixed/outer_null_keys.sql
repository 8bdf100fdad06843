-- A left join in which most keys are NULL.
select coalesce(c.channel, 'organic') as channel, count(*) as events, count(c.budget) as budgeted, sum(e.amount) as amount
from events e left join campaigns c on e.campaign_id = c.campaign_id
group by 1
order by channel;
