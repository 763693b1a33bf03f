#include "policy/queue.h"

#include <string.h>

extern const char queue_sql[];

struct db *queue_create(struct error *err)
{
    return db_open(-1, NULL, queue_sql, 1, err);
}

static int run_on(struct db *queue, const char *statement, const char *path,
                  const struct candidate *candidate, struct error *err)
{
    return db_run(
        queue, statement,
        DB_ARGS(db_int(candidate->rank), db_text(path), db_bytes(candidate, sizeof(*candidate))),
        NULL, NULL, err);
}

int queue_add(struct db *queue, const char *path, const struct candidate *candidate,
              struct error *err)
{
    return run_on(queue, "add", path, candidate, err);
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

int queue_take(struct db *queue, struct buffer *path, struct candidate *candidate,
               struct error *err)
{
    int found = db_run(queue, "first", NULL, take_row, &(struct taking){path, candidate}, err);
    if (found <= 0)
        return found;
    return run_on(queue, "drop", buffer_text(path), candidate, err) < 0 ? -1 : 1;
}

int queue_clear(struct db *queue, struct error *err)
{
    return db_run(queue, "clear", NULL, NULL, NULL, err);
}

int queue_is_new(struct db *queue, const char *key, struct error *err)
{
    return db_run(queue, "know", DB_ARGS(db_text(key)), NULL, NULL, err) < 0 ? -1
                                                                             : db_changes(queue);
}
