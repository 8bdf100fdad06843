-- A full sort of ten million strings with common prefixes.
select email, user_id
from users
order by email;
