#include "hsm/names.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "hsm/commit.h"

void known_free(struct known *known)
{
    row_free(&known->row);
}

static int fetch_known(struct archive *archive, const char *query, const struct db_value *args,
                       struct known *known, struct error *err)
{
    int found = row_fetch(archive->index, query, args, &known->row, err);
    known->node = found > 0 ? node_from(known->row.at) : (struct node){.entry = ENTRY_NONE};
    known->is_damaged = found > 0 && known->row.at[NODE_COLUMNS].number;
    return found;
}

int names_node_at(struct archive *archive, int64_t node, int64_t time, struct known *known,
                  struct error *err)
{
    return fetch_known(archive, "node_at", DB_ARGS(db_int(node), db_int(time)), known, err);
}

int names_node_of(struct archive *archive, struct fs_id file, struct known *known,
                  struct error *err)
{
    struct fs_id_text id = fs_id_show(file);
    return fetch_known(archive, "node_by_file", DB_ARGS(db_text(id.text)), known, err);
}

int names_version(struct archive *archive, const char *id, struct row *row, struct error *err)
{
    return row_fetch(archive->index, "version_by_id", DB_ARGS(db_text(id)), row, err);
}

int names_no_version(struct error *err)
{
    return error_set(err, EBADMSG, "the archive has no record of its data");
}

static int take_name(void *context, struct db_row *row, struct error *err)
{
    struct name *name = context;
    name->since = db_row_int(row, 2);
    name->until = db_row_int(row, 3);
    name->node = db_row_int(row, 4);
    return 0;
}

static int find_name(struct archive *archive, const char *query, struct name *name, int64_t time,
                     struct error *err)
{
    *name = (struct name){.parent = name->parent, .text = name->text};
    return db_run(archive->index, query,
                  DB_ARGS(db_int(name->parent), db_text(name->text), db_int(time)), take_name, name,
                  err);
}

int names_last(struct archive *archive, struct name *name, int64_t time, struct error *err)
{
    return find_name(archive, "last_name", name, time, err);
}

bool name_stands(const struct name *name, int64_t time)
{
    return name->node != 0 && (name->until == 0 || name->until > time);
}

int64_t name_last_moment(const struct name *name, int64_t time)
{
    return name_stands(name, time) ? time : name->until - (name->until > name->since);
}

int names_resolve(struct archive *archive, const char *path, int64_t time, struct name *name,
                  struct buffer *way, struct error *err)
{
    AUTO_FREE char *parts = text_format(err, "%s", path);
    *name = (struct name){.text = "", .node = ROOT_NODE};
    for (char *rest = parts && *parts ? parts : NULL; rest;) {
        struct name above = *name;
        if (way && rows_add(way,
                            DB_ARGS(db_int(above.parent), db_text(above.text), db_int(above.since),
                                    db_int(above.until), db_int(above.node)),
                            err) < 0)
            return -1;
        *name = (struct name){.parent = above.node, .text = strsep(&rest, "/")};
        int found = find_name(archive, rest ? "last_directory_name" : "last_name", name, time, err);
        if (found <= 0)
            return found;
        if (name_stands(name, time) && !name_stands(&above, time))
            name->until = above.until;
    }
    name->text = path_name(path);
    return parts ? 1 : -1;
}

int names_is_named(struct archive *archive, int64_t node, struct error *err)
{
    int count = db_run(archive->index, "live_names_of", DB_ARGS(db_int(node)), NULL, NULL, err);
    return count < 0 ? -1 : count > 0;
}

char *names_path_of(struct archive *archive, int64_t node, bool *stands, struct error *err)
{
    AUTO_ROW row = {0};
    AUTO_FREE char *path = text_format(err, "%s", "");
    *stands = true;
    for (int depth = 0; path && node != ROOT_NODE; depth++) {
        int found = row_fetch(archive->index, "best_name_of", DB_ARGS(db_int(node)), &row, err);
        if (found < 0)
            return NULL;
        if (!found || depth > LIMIT_TREE_DEPTH) {
            *stands = false;
            return path_join("(no name)", path, err);
        }
        struct name name = name_from(row.at);
        AUTO_FREE char *below = TAKE(path);
        path = path_join(name.text, below, err);
        *stands = *stands && name.until == 0;
        node = name.parent;
    }
    return TAKE(path);
}

int names_visit_once(struct archive *archive, int64_t node, int depth, struct error *err)
{
    if (depth > LIMIT_TREE_DEPTH)
        return error_set(err, ENAMETOOLONG, "it is more than %d directories deep",
                         LIMIT_TREE_DEPTH);
    return db_run(archive->index, "mark", DB_ARGS(db_int(node)), NULL, NULL, err) < 0
               ? -1
               : db_changes(archive->index);
}

static int end_name(void *context, const struct db_value *columns, struct error *err)
{
    struct archive *archive = context;
    struct name name = name_from(columns);
    name.until = archive->now;
    return commit_add_name(archive, name, err);
}

int names_end(struct archive *archive, int64_t parent, const char *text, struct error *err)
{
    struct name name = {.parent = parent, .text = text};
    if (names_last(archive, &name, LATEST, err) < 0)
        return -1;
    if (!name_stands(&name, LATEST))
        return 0;
    name.until = archive->now;
    return commit_add_name(archive, name, err) < 0 ? -1 : 1;
}

int names_record(struct archive *archive, int64_t parent, const char *text, struct node *node,
                 bool is_new, struct error *err)
{
    struct db_value columns[NODE_COLUMNS + 1];
    struct name name = {.parent = parent, .text = text};
    bool was_known = node->id != 0;
    if (!was_known && archive->last_node == INT64_MAX)
        return error_set(err, EOVERFLOW, "the archive has no numbers left for files");
    node->id = was_known ? node->id : ++archive->last_node;
    node->since = archive->now;
    node_to(node, columns);
    if (is_new && commit_add(archive, RECORD_NODE, columns, err) < 0)
        return -1;
    if (node->id == ROOT_NODE)
        return 0;
    if (names_last(archive, &name, LATEST, err) < 0)
        return -1;
    if (name_stands(&name, LATEST) && name.node == node->id)
        return 0;
    if (name_stands(&name, LATEST) && names_end(archive, parent, text, err) < 0)
        return -1;
    /* What can have only one name has moved. */
    if (was_known && (S_ISDIR(node->entry.mode) || node->entry.nlink <= 1) &&
        rows_each(archive->index, "live_names_of", DB_ARGS(db_int(node->id)), end_name, archive,
                  err) < 0)
        return -1;
    return commit_add_name(archive, (struct name){parent, text, archive->now, 0, node->id}, err);
}

int names_end_orphans(struct archive *archive, struct error *err)
{
    AUTO_ROW row = {0};
    int found;
    while ((found = row_fetch(archive->index, "any_orphan", NULL, &row, err)) > 0) {
        bool is_named = row.at[1].number || row.at[0].number == ROOT_NODE;
        if ((!is_named && commit_rows(archive, RECORD_NAME, "end_names_in",
                                      DB_ARGS(row.at[0], db_int(archive->now)), err) < 0) ||
            db_run(archive->index, "clear_orphan", DB_ARGS(row.at[0]), NULL, NULL, err) < 0)
            return -1;
    }
    return found;
}
