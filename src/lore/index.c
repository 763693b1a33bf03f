#include "lore/index.h"

#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "lore/containers.h"

extern const char lore_sql[];

enum { FORMAT = 1, MOST_COLUMNS = 24 };

static char *usual_path(struct error *err)
{
    const char *own = getenv("MILLRACE_HOME");
    if (own && *own)
        return path_join(own, "lore.db", err);
    const char *state = getenv("XDG_STATE_HOME");
    if (state && *state == '/')
        return path_join(state, "millrace/lore.db", err);
    return path_join(g_get_home_dir(), ".local/state/millrace/lore.db", err);
}

static int open_to_write(struct lore *lore, int dir, const char *name, struct error *err)
{
    AUTO_FREE char *lock = text_format(err, "%s.lock", name);
    if (!lock || (lore->lock = file_lock(dir, lock, LOCK_EX | LOCK_NB, err)) < 0)
        return err->code != EWOULDBLOCK
                   ? -1
                   : error_set(err, EBUSY, "another millrace-lore is writing %s; wait for it",
                               name);
    return (lore->db = db_open(dir, name, lore_sql, FORMAT, err)) ? 0 : -1;
}

static int open_at(struct lore *lore, const char *path, bool to_write, struct error *err)
{
    AUTO_FREE char *folder = path_parent(path, err);
    if (!folder || (to_write && dir_make_all(folder, 0700, err) < 0))
        return -1;
    if (!to_write && access(path, F_OK) < 0 && errno == ENOENT)
        return error_set(err, ENOENT, "there is no index at %s; run millrace-lore index SOURCE",
                         path);
    AUTO_FD int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "%s", folder);
    if (!to_write)
        lore->db = db_open_to_read(dir, path_name(path), lore_sql, FORMAT, err);
    if (to_write ? open_to_write(lore, dir, path_name(path), err) < 0 : !lore->db)
        return error_wrap(err, "%s", folder);
    return 0;
}

struct lore *lore_open(const char *path, bool to_write, struct error *err)
{
    AUTO(lore) lore = g_new0(struct lore, 1);
    lore->lock = -1;
    AUTO_FREE char *usual = path ? NULL : usual_path(err);
    AUTO_FREE char *whole = path || usual ? path_from_here(path ? path : usual, err) : NULL;
    return whole && open_at(lore, whole, to_write, err) == 0 ? TAKE(lore) : NULL;
}

void lore_close(struct lore *lore)
{
    struct error ignored;
    if (lore->db && lore->lock >= 0) {
        db_script(lore->db, "rollback", &ignored);
        db_script(lore->db, "rest", &ignored);
    }
    if (lore->db)
        db_close(lore->db);
    close_fd(&lore->lock);
    g_free(lore);
}

int lore_setting(struct lore *lore, const char *name, int64_t *value, struct error *err)
{
    *value = 0;
    return db_run(lore->db, "setting", DB_ARGS(db_text(name)), db_take_int, value, err);
}

int lore_set(struct lore *lore, const char *name, int64_t value, struct error *err)
{
    return db_run(lore->db, "set", DB_ARGS(db_text(name), db_int(value)), NULL, NULL, err);
}

char *lore_text(struct db_row *row, int column)
{
    size_t length;
    const char *bytes = db_row_bytes(row, column, &length);
    return g_strndup(bytes, length);
}

struct table {
    const char *names;
    json_t *rows;
};

static int add_row(void *context, struct db_row *row, struct error *err)
{
    const struct table *table = context;
    g_auto(GStrv) names = g_strsplit(table->names, " ", MOST_COLUMNS);
    struct db_value values[MOST_COLUMNS] = {0};
    db_row_values(row, values, MOST_COLUMNS);
    json_auto_t *object = json_object();
    for (int i = 0; names[i]; i++) {
        AUTO_GFREE char *text = values[i].type == DB_BYTES ? lore_text(row, i) : NULL;
        json_t *value = text                   ? json_bytes(text)
                        : values[i].number < 0 ? json_null()
                                               : json_integer(values[i].number);
        if (json_object_set_new(object, names[i], value) < 0)
            return error_memory(err);
    }
    return json_array_append(table->rows, object) < 0 ? error_memory(err) : 0;
}

json_t *lore_rows(struct lore *lore, const char *statement, const struct db_value *args,
                  const char *names, struct error *err)
{
    json_auto_t *rows = json_array();
    struct table table = {names, rows};
    return db_run(lore->db, statement, args, add_row, &table, err) < 0 ? NULL : json_incref(rows);
}

json_t *lore_row(struct lore *lore, const char *statement, const struct db_value *args,
                 const char *names, struct error *err)
{
    json_auto_t *rows = lore_rows(lore, statement, args, names, err);
    if (rows && json_array_size(rows) == 0)
        error_set(err, ENOENT, "the index has no such %s", statement);
    return json_incref(json_array_get(rows, 0));
}
