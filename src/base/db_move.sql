-- For an SQLite file whose rows are being moved to PostgreSQL.
-- name: open
PRAGMA locking_mode = EXCLUSIVE;
-- This folds the log into the file, which can then be renamed alone.
PRAGMA journal_mode = DELETE;
BEGIN EXCLUSIVE;
-- name: tables
SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name;
-- name: columns
SELECT name FROM pragma_table_info(CAST(? AS TEXT));
-- name: counter
SELECT seq FROM sqlite_sequence WHERE name = CAST(? AS TEXT);
