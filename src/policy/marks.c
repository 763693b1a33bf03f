#include "policy/marks.h"

#include <string.h>
#include <sys/file.h>

#include "base/db.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/unrecorded.h"

extern const char marks_sql[];

enum { MARKS_FORMAT = 1, PRUNED_AT_ONCE = 20000 };

struct marks {
    struct db *db; /* NULL: it is empty */
    int lock;
};

void marks_close(struct marks *marks)
{
    cleanup_db(&marks->db);
    close_fd(&marks->lock);
    free(marks);
}

static struct marks *create(struct error *err)
{
    struct marks *marks = malloc(sizeof(*marks));
    if (marks)
        *marks = (struct marks){NULL, -1};
    else
        error_memory(err);
    return marks;
}

static int attach_to_read(struct marks *marks, const char *dir, const char *name, struct error *err)
{
    AUTO_FD int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open %s", dir);
    AUTO(db) db = db_open_to_read(fd, name, marks_sql, MARKS_FORMAT, err);
    int has_tables = db ? db_run(db, "tables", NULL, NULL, NULL, err) : -1;
    if (has_tables > 0)
        marks->db = TAKE(db);
    return has_tables < 0 && err->code != ENOENT ? error_wrap(err, "%s", dir) : 0;
}

struct marks *marks_open_to_read(const char *dir, const char *policy, struct error *err)
{
    AUTO(marks) marks = create(err);
    AUTO_FREE char *name = text_format(err, "%s.db", policy);
    return marks && name && attach_to_read(marks, dir, name, err) == 0 ? TAKE(marks) : NULL;
}

struct marks *marks_open(const char *dir, const char *policy, bool waits, struct error *err)
{
    AUTO(marks) marks = create(err);
    AUTO_FREE char *name = text_format(err, "%s.db", policy);
    AUTO_FREE char *lock = text_format(err, "%s.lock", policy);
    AUTO_FREE char *above = path_parent(dir, err);
    AUTO_FD int parent = marks && name && lock && above ? dir_open_private(above, err) : -1;
    AUTO_FD int fd = parent < 0 ? -1 : dir_ensure(parent, path_name(dir), 0700, err);
    if (fd < 0 || (marks->lock = file_lock(fd, lock, LOCK_EX | (waits ? 0 : LOCK_NB), err)) < 0)
        return NULL;
    if ((marks->db = db_open(fd, name, marks_sql, MARKS_FORMAT, err)))
        return TAKE(marks);
    error_prefix(err, "%s", dir);
    return NULL;
}

static int take_mark(void *context, struct db_row *row, struct error *err)
{
    struct mark *mark = context;
    size_t length;
    const char *bytes = db_row_bytes(row, 0, &length);
    snprintf(mark->status, sizeof(mark->status), "%.*s", (int)length, bytes);
    bytes = db_row_bytes(row, 1, &length);
    snprintf(mark->output, sizeof(mark->output), "%.*s", (int)length, bytes);
    mark->checked = db_row_int(row, 2);
    mark->succeeded = db_row_int(row, 3);
    return 0;
}

int marks_get(struct marks *marks, struct fs_id id, struct mark *mark, struct error *err)
{
    *mark = (struct mark){0};
    if (!marks->db)
        return 0;
    return db_run(marks->db, "get", DB_ARGS(db_int((int64_t)id.high), db_int((int64_t)id.low)),
                  take_mark, mark, err);
}

int marks_put(struct marks *marks, struct fs_id id, const struct mark *mark, struct error *err)
{
    return db_run(marks->db, "put",
                  DB_ARGS(db_int((int64_t)id.high), db_int((int64_t)id.low), db_text(mark->status),
                          db_text(mark->output), db_int(mark->checked), db_int(mark->succeeded)),
                  NULL, NULL, err);
}

int marks_commit(struct marks *marks, struct error *err)
{
    return db_script(marks->db, "commit", err);
}

int marks_get_number(struct marks *marks, const char *name, int64_t *number, struct error *err)
{
    *number = 0;
    return marks->db ? db_run(marks->db, "number", DB_ARGS(db_text(name)), db_take_int, number, err)
                     : 0;
}

int marks_set_number(struct marks *marks, const char *name, int64_t number, struct error *err)
{
    if (db_run(marks->db, "set_number", DB_ARGS(db_text(name), db_int(number)), NULL, NULL, err) <
        0)
        return -1;
    return marks_commit(marks, err);
}

static int take_key_and_id(void *context, struct db_row *row, struct error *err)
{
    db_row_values(row, context, 3);
    return 0;
}

int marks_prune(struct marks *marks, struct catalog *catalog, struct error *err)
{
    int64_t start;
    if (marks_get_number(marks, "pruned", &start, err) < 0)
        return -1;
    struct db_value row[3] = {db_int(start)};
    int found = 1;
    for (int i = 0; found > 0 && i < PRUNED_AT_ONCE; i++) {
        found = db_run(marks->db, "next", DB_ARGS(row[0]), take_key_and_id, row, err);
        struct fs_id id = {(uint64_t)row[1].number, (uint64_t)row[2].number};
        int is_known = found > 0 ? catalog_has(catalog, id, err) : 1;
        if (found < 0 || is_known < 0 ||
            (!is_known && db_run(marks->db, "drop", DB_ARGS(row[0]), NULL, NULL, err) < 0))
            return -1;
    }
    int64_t next = found ? row[0].number : 0;
    return next == start ? marks_commit(marks, err) : marks_set_number(marks, "pruned", next, err);
}
