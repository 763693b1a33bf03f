#include "policy/lineup.h"

#include <string.h>

extern const char lineup_sql[];

struct db *lineup_create(struct error *err)
{
    return db_open(-1, NULL, lineup_sql, 1, err);
}

static int run_on(struct db *lineup, const char *statement, const char *path,
                  const struct candidate *candidate, struct error *err)
{
    return db_run(
        lineup, statement,
        DB_ARGS(db_int(candidate->rank), db_text(path), db_bytes(candidate, sizeof(*candidate))),
        NULL, NULL, err);
}

int lineup_add(struct db *lineup, const char *path, const struct candidate *candidate,
               struct error *err)
{
    return run_on(lineup, "add", path, candidate, err);
}

struct taking {
    struct buffer *path;
    struct candidate *candidate;
};

static int take_row(void *context, struct db_row *row, struct error *err)
{
    const struct taking *taking = context;
    size_t length;
    memcpy(taking->candidate, db_row_bytes(row, 1, &length), sizeof(*taking->candidate));
    buffer_truncate(taking->path, 0);
    return db_take_bytes(taking->path, row, err);
}

int lineup_take(struct db *lineup, int64_t most_rank, struct buffer *path,
                struct candidate *candidate, struct error *err)
{
    int found = db_run(lineup, "first", DB_ARGS(db_int(most_rank)), take_row,
                       &(struct taking){path, candidate}, err);
    if (found <= 0)
        return found;
    return run_on(lineup, "drop", buffer_text(path), candidate, err) < 0 ? -1 : 1;
}

int lineup_clear(struct db *lineup, struct error *err)
{
    return db_run(lineup, "clear", NULL, NULL, NULL, err);
}

int lineup_is_new(struct db *lineup, const char *key, struct error *err)
{
    return db_run(lineup, "know", DB_ARGS(db_text(key)), NULL, NULL, err) < 0 ? -1
                                                                              : db_changes(lineup);
}
