-- name: open
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -4096;
CREATE TABLE directory (path BLOB UNIQUE, work BLOB, entry BLOB, xattrs BLOB);
CREATE TABLE stage (parent BLOB PRIMARY KEY) WITHOUT ROWID;
BEGIN;
-- name: add_directory
INSERT INTO directory VALUES (?, ?, ?, ?);
-- name: find_directory
SELECT work FROM directory WHERE path = ?;
-- name: new_directories
SELECT * FROM directory WHERE entry <> x'' ORDER BY rowid DESC;
-- name: add_stage
INSERT INTO stage VALUES (?);
-- name: find_stage
SELECT 1 FROM stage WHERE parent = ?;
-- name: stages
SELECT parent FROM stage;
