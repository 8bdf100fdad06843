-- Groups by the fields of a struct.
select address.city as city, count(address.floor) as flats, max(address.floor) as highest
from baskets
group by 1;
