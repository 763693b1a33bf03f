/* The index: one SQLite file, whose tables and statements are in lore.sql. */
#pragma once

#include "base/db.h"
#include "base/json.h"

/* An open index. */
struct lore {
    struct db *db;
    int lock; /* a writer's */
};

/* The file is `path`, or if that is NULL lore.db in $MILLRACE_HOME or the XDG state folder. A
 * writer makes it if need be, and is refused while there is another. */
struct lore *lore_open(const char *path, bool to_write, struct error *err);
/* What is not committed is dropped. */
void lore_close(struct lore *lore);
DEFINE_AUTO(lore, lore_close)

/* A number that is kept by name. 0 if there is none. */
int lore_setting(struct lore *lore, const char *name, int64_t *value, struct error *err);
int lore_set(struct lore *lore, const char *name, int64_t value, struct error *err);

/* A statement's rows as an array of objects. `names` has a word for each column, with spaces
 * between them. A negative number stands for null. */
json_t *lore_rows(struct lore *lore, const char *statement, const struct db_value *args,
                  const char *names, struct error *err);
/* Its first row. Fails with ENOENT if there is none. */
json_t *lore_row(struct lore *lore, const char *statement, const struct db_value *args,
                 const char *names, struct error *err);
/* A copy of a column's text, for g_free(). */
char *lore_text(struct db_row *row, int column);
