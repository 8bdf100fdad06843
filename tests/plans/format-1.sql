-- format-1.plan is this query, compiled with --schema tables.sql --arch sm_90. It has most kinds of node.
WITH kept AS (
  SELECT n FROM facts WHERE n > $floor AND NOT EXISTS (SELECT 1 FROM names WHERE id = -n)
  UNION ALL SELECT * FROM (VALUES (0)) WHERE false
)
SELECT coalesce(name || '!', 'none') AS name, sum(n * 1.5) AS total,
       date_trunc('month', DATE '2020-01-31' + CAST(min(n) AS INT)) AS month, count(DISTINCT n) AS kinds
FROM kept LEFT JOIN names ON n = id AND (name LIKE '_' OR name IN ('xx', 'yy') OR name IS NULL)
GROUP BY 1
ORDER BY CASE WHEN min(n) > 5e0 THEN 0 ELSE min(n) END DESC
LIMIT 5
