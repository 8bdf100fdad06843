-- Lengths, searches, indexing and sums of lists.
select len(cents) as items, count(*) filter (where list_contains(labels, 'label-7')) as labelled,
    sum(cents[-1]) as last, sum(list_sum(cents)) as total
from baskets
group by items;
