/* What db_postgres.c and db_move.c share. Each `db` is one in PostgreSQL. */
#pragma once

#include "base/buffer.h"
#include "base/db_postgres.h"
#include "base/pipeline.h"

extern const char session_sql[];

/* Connects, whether or not the schema exists. */
struct db *session_open(const struct db_schema *schema, const struct db_target *target,
                        struct error *err);
struct pipeline *session_pipeline(struct db *db);

/* Returns 1, and appends what the schema's comment says after its format; or 0 if there is none. */
int session_find_schema(struct db *db, struct buffer *remark, struct error *err);
/* Starts a transaction in which nobody else makes a schema. */
int session_begin_making(struct db *db, struct error *err);
int session_make_schema(struct db *db, struct error *err);
/* Marks the schema as whole, and commits. `remark` has no quotes. */
int session_end_making(struct db *db, const char *remark, struct error *err);
