#include "hsm/refill.h"

#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "fs/lustre/marker.h"
#include "hsm/fetch.h"
#include "hsm/hollow.h"
#include "hsm/names.h"
#include "hsm/reading.h"

/* A released file is not read, as that would restore it. */
static bool has_content(struct hsm *hsm, int dir, const char *name, const struct entry *entry,
                        struct hex128 wanted)
{
    struct error ignored;
    struct fs_marker marker;
    struct hex128 checksum;
    AUTO_READING reading = READING_INIT;
    if (lustre_is(dir) && lustre_find_released(dir, name, &marker, &ignored) > 0)
        return strcmp(marker.checksum, wanted.text) == 0;
    return reading_open(&reading, hsm, dir, name, entry, &ignored) == 0 &&
           reading_checksum(&reading, NULL, &checksum, &ignored) == 0 &&
           strcmp(checksum.text, wanted.text) == 0;
}

/* Whether `work` is this file already, whole. Times are set last. */
static bool is_complete(const struct refill *refill, const char *work, const struct node *node)
{
    struct error ignored;
    struct entry found = ENTRY_NONE;
    AUTO_ROW version = {0};
    AUTO_FD int holder = placer_open_holder(refill->placer, work, &ignored);
    return holder >= 0 && entry_stat(holder, path_name(work), ENTRY_FRESH, &found) == 0 &&
           S_ISREG(found.mode) && entry_looks_same(&found, &node->entry) &&
           found.mode == node->entry.mode &&
           found.uid == (geteuid() ? geteuid() : node->entry.uid) &&
           names_version(refill->hsm->archive, node->version.text, &version, &ignored) > 0 &&
           has_content(refill->hsm, holder, path_name(work), &found,
                       version_from(version.at).checksum);
}

/* Makes one entry. Returns -1 only for what ends the whole request. */
static int make(struct refill *refill, const char *work, const char *path, const struct node *node,
                const struct fetched *data, struct error *err)
{
    AUTO_FD int holder = placer_open_holder(refill->placer, work, err);
    if (holder < 0)
        return -1;
    bool is_hollow = data && refill->request->as_released && data->version.size > 0;
    AUTO_FD int fd = is_hollow
                         ? hollow_create(refill->hsm, holder, path_name(work), &data->version, err)
                         : placer_create(refill->placer, holder, work, &node->entry, err);
    bool is_whole =
        fd >= 0 && (!data || refill->request->as_released || fetched_write(data, fd, err) == 0);
    if (is_whole && placer_complete(refill->placer, fd, &node->entry, &node->xattrs, err) == 0) {
        refill->request->restored++;
        refill->hsm->mover.files_moved++;
        return 0;
    }
    if (is_whole && err->code == EOPNOTSUPP) {
        hsm_fail(refill->hsm, path, err);
        return 0;
    }
    if (fetch_is_fatal(err))
        return error_wrap(err, "%s/%s", refill->hsm->shown_root, path);
    hsm_fail(refill->hsm, path, err);
    if (fd < 0 && err->code == ENAMETOOLONG)
        return 0;
    close_fd(&fd);
    return placer_discard(holder, work, err);
}

static int discard(const struct refill *refill, const char *work, struct error *err)
{
    AUTO_FD int holder = placer_open_holder(refill->placer, work, err);
    return holder < 0 ? -1 : placer_discard(holder, work, err);
}

/* For a file's first name. */
static int schedule(struct refill *refill, const char *work, const char *path,
                    const struct node *node, struct error *err)
{
    if (!S_ISREG(node->entry.mode))
        return make(refill, work, path, node, NULL, err);
    if (placer_is_resuming(refill->placer)) {
        if (is_complete(refill, work, node)) {
            refill->request->restored++;
            return 0;
        }
        if (discard(refill, work, err) < 0)
            return -1;
    }
    refill->hsm->mover.files_found++;
    refill->hsm->mover.bytes_found += (int64_t)(node->entry.size & (UINT64_MAX >> 16));
    return db_run(refill->hsm->archive->index, "want",
                  DB_ARGS(db_text(node->version.text), db_int(node->id), db_int(node->since),
                          db_text(work), db_text(path)),
                  NULL, NULL, err);
}

int refill_note(struct refill *refill, const char *path, const struct spot *spot,
                const struct node *node, struct error *err)
{
    /* A file that has one name now may have had the one that is missing. */
    if (node->entry.nlink <= 1 && !spot->is_taken)
        return schedule(refill, spot->work.data, path, node, err);
    return db_run(refill->hsm->archive->index, "add_link",
                  DB_ARGS(db_int(node->id), db_int(node->since), db_int(spot->is_taken),
                          db_text(buffer_text(&spot->work)), db_text(path)),
                  NULL, NULL, err);
}

/* The names of one file come together: first those that are taken, then the first to be made. */
struct group {
    struct refill *refill;
    int64_t node;
    struct hex128 version;
    struct buffer taken;
    struct buffer first;
};

/* Returns 1 for the first name to be made, 2 for a later one, and 0 for one that is taken. */
static int rank(struct group *group, const struct db_value *columns, const struct node *node,
                struct error *err)
{
    if (node->id != group->node || strcmp(node->version.text, group->version.text) != 0) {
        buffer_truncate(&group->taken, 0);
        buffer_truncate(&group->first, 0);
    }
    group->node = node->id;
    group->version = node->version;
    bool is_taken = columns[0].number;
    struct buffer *kept = is_taken ? &group->taken : &group->first;
    if (kept->length > 0)
        return is_taken ? 0 : 2;
    buffer_add_text(kept, columns[is_taken ? 2 : 1].bytes);
    return buffer_check(kept, err) < 0 ? -1 : !is_taken;
}

static int link_from(const struct refill *refill, int from_dir, const char *from, const char *work,
                     struct error *err)
{
    AUTO_FD int holder = placer_open_holder(refill->placer, work, err);
    if (holder < 0 || (placer_is_resuming(refill->placer) && placer_discard(holder, work, err) < 0))
        return -1;
    if (from_dir >= 0 && io_link(from_dir, path_name(from), holder, path_name(work)) == 0)
        return 1;
    error_sys(err, "cannot link it to its other name");
    return 0;
}

static int make_first_name(void *context, const struct db_value *columns, struct error *err)
{
    struct group *group = context;
    struct refill *refill = group->refill;
    struct node node = node_from(columns + 3);
    const char *work = columns[1].bytes;
    int order = rank(group, columns, &node, err);
    if (order != 1)
        return order < 0 ? -1 : 0;
    if (group->taken.length > 0) {
        /* It is checked after it is linked, where nobody can swap it for another. */
        AUTO_FD int dir = dir_open_parent(refill->root, group->taken.data);
        int linked = link_from(refill, dir, group->taken.data, work, err);
        if (linked > 0 && is_complete(refill, work, &node)) {
            refill->request->restored++;
            return 0;
        }
        if (linked < 0 || discard(refill, work, err) < 0)
            return -1;
    }
    return schedule(refill, work, columns[2].bytes, &node, err);
}

static int make_later_name(void *context, const struct db_value *columns, struct error *err)
{
    struct group *group = context;
    struct refill *refill = group->refill;
    struct node node = node_from(columns + 3);
    int order = rank(group, columns, &node, err);
    if (order != 2)
        return order < 0 ? -1 : 0;
    AUTO_FD int dir = placer_open_holder(refill->placer, group->first.data, err);
    int linked = dir < 0 ? -1 : link_from(refill, dir, group->first.data, columns[1].bytes, err);
    if (linked < 0 || (linked == 0 && fetch_is_fatal(err)))
        return -1;
    if (linked == 0)
        hsm_fail(refill->hsm, columns[2].bytes, err);
    refill->request->restored += linked;
    return 0;
}

static int each_link(struct refill *refill, row_visitor *visit, struct error *err)
{
    struct group group = {.refill = refill};
    int result = rows_each(refill->hsm->archive->index, "links", NULL, visit, &group, err);
    buffer_free(&group.taken);
    buffer_free(&group.first);
    return result;
}

static int take_file(void *context, const struct fetched *fetched, struct error *err)
{
    struct node node = node_from(fetched->rest + 2);
    return make(context, fetched->rest[0].bytes, fetched->rest[1].bytes, &node, fetched, err);
}

static int report_unknown(void *context, const struct db_value *columns, struct error *err)
{
    names_no_version(err);
    hsm_fail(context, columns[0].bytes, err);
    return 0;
}

int refill_all(struct refill *refill, struct error *err)
{
    struct hsm *hsm = refill->hsm;
    struct fetch fetch = {.hsm = hsm,
                          .query = "wanted_files",
                          .threads = mover_threads(&hsm->mover, refill->root, refill->root),
                          .take = take_file,
                          .reads_nothing = refill->request->as_released,
                          .context = refill};
    if (each_link(refill, make_first_name, err) < 0 ||
        rows_each(hsm->archive->index, "wanted_but_unknown", NULL, report_unknown, hsm, err) < 0 ||
        fetch_all(&fetch, err) < 0)
        return -1;
    return each_link(refill, make_later_name, err) < 0 ? -1 : 0;
}
