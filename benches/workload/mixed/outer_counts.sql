-- A left join that keeps the smaller side, then a count for each of its rows.
select purchases, count(*) as users
from (
    select u.user_id, count(e.event_id) as purchases
    from users u left join events e on u.user_id = e.user_id and e.kind = 'purchase'
    group by u.user_id
) as buyers
group by purchases
order by purchases;
