-- The statements of requests.sql, for PostgreSQL. The active manager is the only writer.
--
-- The table of requests goes from nothing to millions of rows and back, so no plan may hang on its
-- statistics. `ticket + 0` is in one index and `ticket` in the other, which leaves each statement
-- one to choose, and OFFSET 0 makes it look up each set by itself.
-- name: open
SET enable_sort = off;
-- name: schema
CREATE TABLE ticket (id bigint PRIMARY KEY, record bytea) WITH (fillfactor = 30);
CREATE TABLE ticket_paths (id bigint PRIMARY KEY, paths bytea);
CREATE TABLE request (key bytea, ticket bigint, lane bigint, place bytea,
    long_path bytea, file bytea, size bigint, hint bytea, since bigint, tries bigint,
    merged bigint, PRIMARY KEY (key, ticket)) WITH (autovacuum_vacuum_cost_delay = 0);
CREATE INDEX request_in_lane ON request ((ticket + 0), lane, place, key);
CREATE TABLE failure (ticket bigint, number bigint, path bytea, code bigint,
    error bytea, PRIMARY KEY (ticket, number));
CREATE TABLE lease (id bytea PRIMARY KEY, mover bytea, requests bytea);
-- A lease is soon deleted, and not worth compressing.
ALTER TABLE lease ALTER requests SET STORAGE EXTERNAL;
CREATE TABLE drained (mover bytea PRIMARY KEY);

-- name: begin
BEGIN;
-- name: commit
COMMIT;
-- name: roll_back
ROLLBACK;

-- name: tickets
-- streamed
SELECT record FROM ticket ORDER BY id;
-- name: put_ticket
INSERT INTO ticket VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = $2;
-- name: drop_ticket
DELETE FROM ticket WHERE id = $1;
-- name: put_paths
INSERT INTO ticket_paths VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET paths = $2;
-- name: paths
SELECT paths FROM ticket_paths WHERE id = $1;
-- name: drop_paths
DELETE FROM ticket_paths WHERE id = $1;

-- name: add_request
-- arrays
WITH new AS (
    SELECT DISTINCT ON (key, ticket) * FROM (
        SELECT unnest($1) AS key, unnest($2) AS ticket, unnest($3) AS lane, unnest($4) AS place,
               unnest($5) AS long_path, unnest($6) AS file, unnest($7) AS size, unnest($8) AS hint,
               unnest($9) AS since, unnest($10) AS tries, unnest($11) AS merged,
               generate_series(1, cardinality($1)) AS number
    ) given
    WHERE NOT EXISTS (SELECT FROM request WHERE key = given.key AND ticket = given.ticket OFFSET 0)
    ORDER BY key, ticket, number
), added AS (
    INSERT INTO request
    SELECT key, ticket, lane, place, long_path, file, size, hint, since, tries, merged FROM new
)
SELECT number FROM new;
-- name: drop_request
-- arrays
DELETE FROM request USING (
    SELECT number, (SELECT ctid FROM request WHERE key = given.key AND ticket = given.ticket) AS spot
    FROM unnest($1, $2) WITH ORDINALITY given (key, ticket, number) OFFSET 0
) found WHERE ctid = spot RETURNING number;
-- name: count_try
-- arrays
UPDATE request SET tries = tries + 1 FROM (
    SELECT number, (SELECT ctid FROM request WHERE key = given.key AND ticket = given.ticket) AS spot
    FROM unnest($1, $2) WITH ORDINALITY given (key, ticket, number) OFFSET 0
) found WHERE ctid = spot RETURNING number;
-- name: request
-- arrays
SELECT number, found.* FROM unnest($1, $2) WITH ORDINALITY given (key, ticket, number),
LATERAL (SELECT * FROM request WHERE key = given.key AND ticket = given.ticket OFFSET 0) found
ORDER BY number;
-- name: twins
-- arrays
SELECT number, found.* FROM unnest($1, $2, $3) WITH ORDINALITY given (key, ticket, file, number),
LATERAL (
    SELECT * FROM request WHERE key = given.key AND ticket <> given.ticket AND file = given.file
    ORDER BY ticket OFFSET 0
) found ORDER BY number;
-- name: next_in_lane
SELECT * FROM request
WHERE ticket + 0 = $1 AND lane = $2 AND (place, key) >= ($3, $4) ORDER BY place, key LIMIT $5;
-- name: next_in_ticket
SELECT * FROM request
WHERE ticket + 0 = $1 AND (lane, place, key) >= ($2, $3, $4) ORDER BY lane, place, key LIMIT $5;

-- name: add_failure
INSERT INTO failure VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (ticket, number) DO UPDATE SET (path, code, error) = ($3, $4, $5);
-- name: failures
SELECT path, code, error FROM failure WHERE ticket = $1 AND number >= $2 ORDER BY number LIMIT $3;
-- name: drop_failures
DELETE FROM failure WHERE ticket = $1;

-- name: leases
SELECT id, mover FROM lease;
-- name: lease
SELECT requests FROM lease WHERE id = $1;
-- name: add_lease
INSERT INTO lease VALUES ($1, $2, $3);
-- name: drop_lease
DELETE FROM lease WHERE id = $1;

-- name: drained
SELECT mover FROM drained ORDER BY mover;
-- name: drain
INSERT INTO drained VALUES ($1) ON CONFLICT DO NOTHING;
-- name: resume
DELETE FROM drained WHERE mover = $1;
