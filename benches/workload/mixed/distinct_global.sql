-- Two distinct counts in the tens of millions.
select count(distinct user_id) as users, count(distinct session_id) as sessions
from events;
