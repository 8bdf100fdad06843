-- The ten vectors nearest to a given one.
select basket_id, list_distance(embedding, [0.1, 0.9, 0.3, 0.5, 0.2, 0.8, 0.4, 0.6, 0.7, 0.1, 0.9, 0.2, 0.5, 0.3, 0.8,
    0.4]) as distance
from baskets
order by distance
limit 10;
