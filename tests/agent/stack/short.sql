-- Allocates from the parser, the planner, sorting, JSON and window functions.
CREATE TABLE item (id INTEGER PRIMARY KEY, owner INTEGER, stats TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 8000)
INSERT INTO item SELECT i, i * 7919 % 503, json_object('weight', i % 97, 'name', hex(i)) FROM n;
CREATE INDEX item_by_owner ON item (owner, stats);
SELECT owner, group_concat(upper(stats)) FROM item GROUP BY owner;
SELECT sum(json_extract(stats, '$.weight')) OVER (PARTITION BY owner) FROM item;
