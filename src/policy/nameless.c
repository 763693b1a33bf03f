#include "policy/nameless.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "hsm/names.h"
#include "policy/lineup.h"

struct search {
    const struct nameless *nameless;
    struct hsm *hsm;
    const char *top;
    int64_t hinted_at; /* when the top was last known to be whole */
    char *holder;      /* the directory of the last item, and its node or 0 */
    int64_t holder_node;
    bool has_found;
};

/* Returns 1 if the archive has that name now. */
static int find_name(struct search *search, const char *path, struct name *name, struct error *err)
{
    struct archive *archive = search->hsm->archive;
    AUTO_FREE char *holder = path_parent(path, err);
    if (!holder)
        return -1;
    if (!search->holder || strcmp(search->holder, holder) != 0) {
        int found = names_resolve(archive, holder, LATEST, name, NULL, err);
        if (found < 0)
            return -1;
        search->holder_node = found && name_stands(name, LATEST) ? name->node : 0;
        free(search->holder);
        search->holder = TAKE(holder);
    }
    *name = (struct name){.parent = search->holder_node, .text = path_name(path)};
    int found = name->parent ? names_last(archive, name, LATEST, err) : 0;
    return found <= 0 ? found : name_stands(name, LATEST);
}

/* Any other comes up by itself, or is for the rules to choose. */
static bool seems_recorded(const struct archive_config *archive, const struct catalog_item *item)
{
    if (S_ISDIR(item->entry.mode))
        return item->hsm.state == CATALOG_ARCHIVED && !(item->hsm.flags & CATALOG_TOUCHED);
    return item->hsm.archive_id == archive->id &&
           (item->hsm.state == CATALOG_ARCHIVED || item->hsm.state == CATALOG_RELEASED);
}

/* The catalog lags then, and the item comes up under its new path. */
static bool has_left(const struct fs *fs, const struct catalog_item *item)
{
    struct fs_file file;
    AUTO_FD int dir = dir_open_parent(fs_root(fs), item->entry.path);
    return dir < 0 || fs_examine(fs, dir, path_name(item->entry.path), &file) < 0
               ? dir_is_absent(errno)
               : !fs_id_equal(file.id, item->id);
}

/* Returns 1 if this directory, which has that name, may have come back with the top. */
static int may_have_returned(const struct search *search, const struct catalog_item *item,
                             const struct name *name, struct error *err)
{
    if (!S_ISDIR(item->entry.mode) || name->since / NS_PER_SECOND < search->hinted_at)
        return 0;
    return db_run(search->hsm->archive->index, "has_past",
                  DB_ARGS(db_int(name->node), db_text(fs_id_show(item->id).text)), NULL, NULL, err);
}

static int check_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct search *search = context;
    struct hsm *hsm = search->hsm;
    bool is_directory = S_ISDIR(item->entry.mode);
    AUTO_KNOWN known = {0};
    struct name name;
    if (strcmp(item->entry.path, search->top) == 0) {
        search->hinted_at = item->hsm.archived_at;
        return CATALOG_ENTER;
    }
    if (!seems_recorded(search->nameless->archive, item))
        return CATALOG_SKIP;
    int stands = find_name(search, item->entry.path, &name, err);
    int is_known = stands < 0 ? -1 : names_node_of(hsm->archive, item->id, &known, err);
    if (is_known < 0)
        return -1;
    /* The name may be one that its directory has inherited, and lead to another file. */
    if (stands && is_known && name.node == known.node.id) {
        int enters = may_have_returned(search, item, &name, err);
        return enters < 0 ? -1 : enters ? CATALOG_ENTER : CATALOG_SKIP;
    }
    /* On Lustre, a file's state may be that of another copytool's copy. */
    if ((!is_known && !is_directory) || has_left(hsm->fs, item))
        return CATALOG_SKIP;
    search->has_found = true;
    return search->nameless->found(search->nameless->context, item, err) < 0 ? -1 : CATALOG_ENTER;
}

int nameless_find(const struct nameless *nameless, struct db *directories, struct error *err)
{
    struct engine *engine = nameless->engine;
    AUTO(catalog) catalog = catalog_open(&engine->setup.config->catalog, CATALOG_READ, err);
    AUTO_BUFFER path = {0};
    struct search search = {.nameless = nameless, .hsm = &engine->writer};
    struct candidate next;
    int found = catalog ? 1 : -1;
    while (found > 0 && (found = lineup_take(directories, INT64_MAX, &path, &next, err)) > 0) {
        search.top = buffer_text(&path);
        if (engine_is_stopping(engine))
            found = error_set(err, ECANCELED, "it was stopped");
        else if (catalog_each(catalog, search.top, check_item, &search, err) < 0 &&
                 err->code != ENOENT)
            found = -1;
    }
    free(search.holder);
    return found < 0 ? -1 : search.has_found;
}
