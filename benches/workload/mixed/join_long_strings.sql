-- Two million e-mail addresses looked up among ten million.
select u.tier, t.status, count(*) as tickets
from tickets t join users u on t.email = u.email
group by u.tier, t.status
order by tier, status;
