-- Lambdas over each row's list.
select len(list_filter(cents, lambda c: c > 5000)) as dear,
    sum(list_max(list_transform(cents, lambda c: c % 100))) as odd
from baskets
group by dear;
