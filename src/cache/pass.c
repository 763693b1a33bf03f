#include "cache/pass.h"

#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"

/* A batch shares its journal commits and its syncs of directories. */
enum { BATCH_STEPS = 512 };
#define BATCH_BYTES (INT64_C(4) << 30)

typedef int stage_function(struct merge *merge, struct step *step, struct error *err);

struct batch {
    struct merge *merge;
    bool deletes;
    struct step steps[BATCH_STEPS];
    size_t count;
    int64_t bytes;
    stage_function *stage;
    struct strings directories;
};

/* While the job runs, what was closed after a failed file must not overtake it. */
static bool is_halted(const struct merge *merge)
{
    return (merge->job_is_running || merge->is_interim) && merge->failed > 0;
}

static void advance(void *context, size_t i)
{
    struct batch *batch = context;
    struct step *step = &batch->steps[i];
    struct error err;
    if (step->is_over)
        return;
    if (batch->stage == merge_publish_file && is_halted(batch->merge)) {
        step->is_over = step->has_failed = true;
    } else if (batch->stage(batch->merge, step, &err) < 0) {
        step->is_over = step->has_failed = true;
        if (!batch->merge->job_is_running || err.code != EAGAIN)
            merge_fail(batch->merge, step->entry->path, &err);
    }
}

static void run_stage(struct batch *batch, stage_function *stage)
{
    struct merge *merge = batch->merge;
    bool one_by_one = stage == merge_publish_file && merge->in_order;
    batch->stage = stage;
    pool_for(batch->count,
             one_by_one ? 1 : mover_threads(&merge->mover, merge->local, merge->shared), advance,
             batch);
}

struct directory_syncs {
    const struct merge *merge;
    const struct strings *paths;
    struct first_error failure;
};

static void sync_directory(void *context, size_t i)
{
    struct directory_syncs *syncs = context;
    struct error err;
    if (merge_sync_directory(syncs->merge->shared, syncs->paths->items[i]) < 0) {
        error_sys(&err, "cannot make %s/%s durable", syncs->merge->root, syncs->paths->items[i]);
        first_error_keep(&syncs->failure, &err);
    }
}

static int add_parent(struct strings *directories, const char *path, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path, err);
    return parent ? strings_add(directories, parent, err) : -1;
}

static int sync_directories(struct merge *merge, struct strings *paths, struct error *err)
{
    struct directory_syncs syncs = {.merge = merge, .paths = paths};
    strings_sort(paths);
    pool_for(paths->count, mover_threads(&merge->mover, merge->local, merge->shared),
             sync_directory, &syncs);
    return first_error_get(&syncs.failure, err);
}

static int forget_intent(struct merge *merge, const char *path, struct error *err)
{
    return db_run(merge->index, "forget_intent", DB_ARGS(db_text(path)), NULL, NULL, err);
}

/* An intent that cannot be cleared up stays in the journal, and ends the pass: a new step for that
 * path would overwrite it. */
static int recover(struct merge *merge, struct error *err)
{
    AUTO_STRINGS paths = {0};
    AUTO_STRINGS directories = {0};
    if (db_run(merge->index, "intents", NULL, db_take_strings, &paths, err) < 0)
        return -1;
    if (paths.count == 0)
        return 0;
    for (size_t i = 0; i < paths.count; i++) {
        if (merge_recover(merge, paths.items[i], err) < 0)
            return error_wrap(err, "%s", paths.items[i]);
        if (add_parent(&directories, paths.items[i], err) < 0)
            return -1;
    }
    if (sync_directories(merge, &directories, err) < 0)
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        if (forget_intent(merge, paths.items[i], err) < 0)
            return -1;
    return index_commit(merge->index, err);
}

static int conclude(struct batch *batch, struct error *err)
{
    struct merge *merge = batch->merge;
    for (size_t i = 0; i < batch->count; i++)
        if (add_parent(&batch->directories, batch->steps[i].entry->path, err) < 0)
            return -1;
    if (sync_directories(merge, &batch->directories, err) < 0)
        return -1;
    for (size_t i = 0; i < batch->count; i++)
        if (!batch->steps[i].has_failed &&
            forget_intent(merge, batch->steps[i].entry->path, err) < 0)
            return -1;
    return index_commit(merge->index, err) < 0 ? -1 : recover(merge, err);
}

static void empty(struct batch *batch)
{
    while (batch->count > 0) {
        struct step *step = &batch->steps[--batch->count];
        free(step->entry);
        free(step->twin);
    }
    batch->bytes = 0;
    strings_free(&batch->directories);
}

static void batch_free(struct batch *batch)
{
    empty(batch);
    free(batch);
}

DEFINE_AUTO(batch, batch_free)

static int flush(struct batch *batch, struct error *err)
{
    struct db *index = batch->merge->index;
    if (batch->count == 0)
        return 0;
    run_stage(batch, batch->deletes ? merge_examine_deletion : merge_examine_file);
    if (index_commit(index, err) < 0)
        return -1;
    if (!batch->deletes) {
        run_stage(batch, merge_draft_file);
        if (index_commit(index, err) < 0)
            return -1;
    }
    run_stage(batch, batch->deletes ? merge_delete : merge_publish_file);
    int result = conclude(batch, err);
    empty(batch);
    return result;
}

/* The second name of an inode is linked to the first, which must be published by then. */
static bool holds_inode(const struct batch *batch, const struct entry *entry)
{
    for (size_t i = 0; !batch->deletes && entry_is_linked(entry) && i < batch->count; i++)
        if (batch->steps[i].entry->ino == entry->ino)
            return true;
    return false;
}

static int add_step(void *context, const struct entry *entry, struct error *err)
{
    struct batch *batch = context;
    bool is_full = batch->count == BATCH_STEPS || batch->bytes > BATCH_BYTES;
    if ((is_full || holds_inode(batch, entry)) && flush(batch, err) < 0)
        return -1;
    if (is_halted(batch->merge))
        return 0;
    struct entry *copy = entry_copy(entry, err);
    if (!copy)
        return -1;
    batch->steps[batch->count++] = (struct step){.entry = copy};
    batch->bytes += batch->deletes ? 0 : entry_data_bytes(entry);
    return 0;
}

int pass_is_due(struct merge *merge, const struct entry *gone, struct error *err)
{
    const struct db_value *miss = DB_ARGS(db_text(gone->path), db_int(merge->pass));
    if (!merge->job_is_running)
        return 1;
    int due = db_run(merge->index, "missed_last_pass", miss, NULL, NULL, err);
    int waits =
        db_run(merge->index, "must_outlive_job", DB_ARGS(db_text(gone->path)), NULL, NULL, err);
    if (due < 0 || waits < 0)
        return -1;
    return due && !waits ? 1 : db_run(merge->index, "miss", miss, NULL, NULL, err);
}

struct deletions {
    struct batch *batch;
    bool of_directories;
};

static int visit_deletion(void *context, const struct entry *gone, struct error *err)
{
    const struct deletions *deletions = context;
    struct merge *merge = deletions->batch->merge;
    if (S_ISDIR(gone->mode) != deletions->of_directories)
        return 0;
    int due = pass_is_due(merge, gone, err);
    if (due <= 0)
        return due;
    if (!S_ISDIR(gone->mode))
        return add_step(deletions->batch, gone, err);
    if (merge->failed == 0 && merge_delete_directory(merge, gone, err) < 0)
        merge_fail(merge, gone->path, err);
    return 0;
}

/* The job has made a directory writable in order to empty it, so write-back must too. */
static int unlock_directory(void *context, const struct entry *gone, struct error *err)
{
    const struct merge *merge = context;
    if (!S_ISDIR(gone->mode) || (gone->mode & 0700) == 0700)
        return 0;
    AUTO_FD int fd = dir_open_below(merge->shared, gone->path, O_PATH | O_DIRECTORY);
    if (fd >= 0)
        chmod(path_of_fd(fd).text, (mode_t)(gone->mode & 07777) | 0700);
    return 0;
}

static int delete_all(struct batch *batch, struct listing *gone, struct error *err)
{
    struct deletions deletions = {batch, false};
    batch->deletes = true;
    if (listing_replay(gone, unlock_directory, batch->merge, err) < 0 ||
        listing_replay(gone, visit_deletion, &deletions, err) < 0 || flush(batch, err) < 0)
        return -1;
    batch->deletes = false;
    deletions.of_directories = true;
    return listing_replay(gone, visit_deletion, &deletions, err);
}

struct clearing {
    struct merge *merge;
    struct listing *in_the_way;
    const struct entry *top;
    const char *moved_to;
};

static int move_row(void *context, const struct entry *entry, struct error *err)
{
    const struct clearing *clearing = context;
    struct db *index = clearing->merge->index;
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    const char *below = path_below(clearing->top->path, entry->path);
    if (!below)
        return 0;
    AUTO_FREE char *path = path_join(clearing->moved_to, below, err);
    if (!path || index_get(index, entry->path, &row, err) < 0)
        return -1;
    if (!row.local.mode)
        row.local = (struct entry){.path = "", .target = "", .mode = entry->mode};
    return index_put(index, path, &row, err) < 0 ? -1 : index_drop(index, entry->path, err);
}

/* The list also has all that lay below a directory which is now a file. */
static int clear_way(void *context, const struct entry *entry, struct error *err)
{
    struct clearing clearing = *(struct clearing *)context;
    struct merge *merge = clearing.merge;
    struct entry local;
    AUTO_FREE char *moved_to = NULL;
    if (entry_stat_below(merge->local, entry->path, ENTRY_CACHED, &local) < 0)
        return io_is_mishap(errno) ? error_sys(err, "cannot examine %s", entry->path) : 0;
    if (merge_move_aside(merge, entry, &moved_to, err) < 0)
        return error_wrap(err, "%s", entry->path);
    clearing.top = entry;
    clearing.moved_to = moved_to;
    if ((S_ISDIR(entry->mode) ? listing_replay(clearing.in_the_way, move_row, &clearing, err)
                              : move_row(&clearing, entry, err)) < 0)
        return -1;
    return index_commit(merge->index, err);
}

static int find_changes(struct merge *merge, struct closes *closes, struct changes *changes,
                        struct error *err)
{
    if (changes_find(merge, closes, changes, err) < 0)
        return -1;
    if (listing_totals(changes->in_the_way).entries == 0)
        return 0;
    struct clearing clearing = {.merge = merge, .in_the_way = changes->in_the_way};
    if (listing_replay(changes->in_the_way, clear_way, &clearing, err) < 0)
        return -1;
    changes_free(changes);
    return changes_find(merge, closes, changes, err);
}

static int unpark_all(struct merge *merge, struct error *err)
{
    AUTO_FREE char *last = NULL;
    for (;;) {
        AUTO_BUFFER path = {0};
        int found = db_run(merge->index, "next_parked", DB_ARGS(db_text(last ? last : "")),
                           db_take_bytes, &path, err);
        if (found <= 0)
            return found < 0 ? -1 : db_script(merge->index, "forget_parked", err);
        if (merge_unpark(merge, path.data, err) < 0 || text_replace(&last, path.data, err) < 0)
            return error_wrap(err, "%s", path.data);
    }
}

static int make_directory(void *context, const struct entry *entry, struct error *err)
{
    struct merge *merge = context;
    struct entry now;
    /* Renamed since the scan, it would come back into the job's view from under its overlay. */
    if (merge->job_is_running &&
        entry_stat_below(merge->local, entry->path, ENTRY_CACHED, &now) < 0 && errno == ENOENT)
        return 0;
    if (merge_make_directory(merge, entry, err) < 0)
        merge_fail(merge, entry->path, err);
    return 0;
}

struct finishing {
    struct merge *merge;
    int depth; /* of the directories that shut their owner out and whose turn it is, or -1 */
    int deepest;
};

static int turn_of(const struct entry *entry)
{
    return (entry->mode & 0500) != 0500 ? path_depth(entry->path) : -1;
}

static int find_deepest(void *context, const struct entry *entry, struct error *err)
{
    struct finishing *finishing = context;
    if (turn_of(entry) > finishing->deepest)
        finishing->deepest = turn_of(entry);
    return 0;
}

static int finish_directory(void *context, const struct entry *entry, struct error *err)
{
    const struct finishing *finishing = context;
    if (turn_of(entry) == finishing->depth &&
        merge_finish_directory(finishing->merge, entry, err) < 0)
        merge_fail(finishing->merge, entry->path, err);
    return 0;
}

static int finish_directories(struct merge *merge, struct listing *directories, struct error *err)
{
    struct finishing finishing = {merge, -1, -1};
    int threads = mover_threads(&merge->mover, merge->local, merge->shared);
    int fd = listing_flush(directories, err);
    if (fd < 0 || listing_read(fd, find_deepest, &finishing, err) < 0 ||
        listing_read_parallel(fd, threads, finish_directory, &finishing, err) < 0)
        return -1;
    for (finishing.depth = finishing.deepest; finishing.depth >= 0; finishing.depth--)
        if (listing_read(fd, finish_directory, &finishing, err) < 0)
            return -1;
    return 0;
}

static int refresh_ctime(void *context, const struct entry *baseline, struct error *err)
{
    struct merge *merge = context;
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    struct entry found;
    if (entry_stat_below(merge->shared, baseline->path, ENTRY_FRESH, &found) < 0 ||
        !entry_same_file(baseline, &found))
        return 0;
    if (index_get(merge->index, baseline->path, &row, err) < 0)
        return -1;
    found.target = row.source.target;
    row.source = found;
    return index_put(merge->index, baseline->path, &row, err);
}

/* Gives each inode that write-back has linked or unlinked a baseline with its new ctime. */
static int refresh_touched(struct merge *merge, struct error *err)
{
    AUTO(listing) touched = listing_create(-1, err);
    if (!touched ||
        db_run(merge->index, "touched_entries", NULL, index_list_entry, touched, err) < 0 ||
        listing_replay(touched, refresh_ctime, merge, err) < 0)
        return -1;
    return db_script(merge->index, "forget_touched", err);
}

int pass_run(struct merge *merge, struct closes *closes, struct error *err)
{
    AUTO_CHANGES changes = {0};
    AUTO(batch) batch = calloc(1, sizeof(*batch));
    if (!batch)
        return error_memory(err);
    batch->merge = merge;
    merge->failed = 0;
    merge->pass++;
    if (recover(merge, err) < 0 || (!merge->job_is_running && unpark_all(merge, err) < 0) ||
        find_changes(merge, closes, &changes, err) < 0 ||
        listing_replay(changes.directories, make_directory, merge, err) < 0 ||
        listing_replay(changes.files, add_step, batch, err) < 0 || flush(batch, err) < 0)
        return -1;
    /* After a failure nothing is deleted: it may be the old name of what has not arrived. */
    bool may_finish = merge->failed == 0 && !merge->only_adds;
    if (may_finish && delete_all(batch, changes.deleted, err) < 0)
        return -1;
    if ((may_finish && merge->failed == 0 &&
         finish_directories(merge, changes.directories, err) < 0) ||
        refresh_touched(merge, err) < 0 ||
        db_run(merge->index, "forget_old_misses", DB_ARGS(db_int(merge->pass)), NULL, NULL, err) <
            0)
        return -1;
    return index_commit(merge->index, err);
}
