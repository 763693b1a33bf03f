/* The sending end. */
#include "cache/mirror.h"

#include "base/dir.h"
#include "base/text.h"
#include "cache/closes.h"
#include "cache/pass.h"
#include "move/stream.h"

/* How much is sent again, at most, after a connection is lost. */
enum { BATCH_STEPS = 4096, BATCH_BYTES = 1 << 30 };

struct mirror {
    const struct job *job;
    struct tree *tree;
    struct merge merge;
    struct closes *closes;
    struct changes changes;
    struct line *line;
    int64_t batch_steps;
    int64_t batch_bytes;
};

void mirror_close(struct mirror *mirror)
{
    struct error ignored;
    cleanup_closes(&mirror->closes);
    if (mirror->merge.index)
        index_commit(mirror->merge.index, &ignored);
    changes_free(&mirror->changes);
    cleanup_db(&mirror->merge.index);
    close_fd(&mirror->merge.local);
    cleanup_tree(&mirror->tree);
    free(mirror);
}

static void warn(void *job, const char *text)
{
    job_warn(job, "%s", text);
}

static int open_parts(const struct cache *cache, struct mirror *mirror, const char *tree,
                      struct error *err)
{
    struct merge *merge = &mirror->merge;
    if (!(mirror->tree = tree_load(cache->trees, cache->jobs, tree, err)) ||
        (merge->local = tree_open_part(mirror->tree, "data", err)) < 0)
        return -1;
    if (!(merge->index = index_open_tree(mirror->tree, err)) ||
        index_begin_write_back(merge->index, err) < 0)
        return -1;
    if (merge->job_is_running && !(mirror->closes = closes_start(merge->index, merge->local, err)))
        return -1;
    return 0;
}

struct mirror *mirror_open(const struct cache *cache, const struct job *job,
                           const struct job_path *path, bool job_is_running, struct error *err)
{
    AUTO(mirror) mirror = malloc(sizeof(*mirror));
    if (!mirror) {
        error_memory(err);
        return NULL;
    }
    *mirror = (struct mirror){.job = job,
                              .merge = {.local = -1,
                                        .root = path->survey.root,
                                        .job_is_running = job_is_running,
                                        .notices = {warn, (void *)job}}};
    return open_parts(cache, mirror, path->tree, err) < 0 ? NULL : TAKE(mirror);
}

static int announce(void *index, const struct entry *entry, struct error *err)
{
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    int found = index_get(index, entry->path, &row, err);
    if (found < 0)
        return -1;
    if (!found)
        row.local.mode = entry->mode;
    row.local.ctime = (struct timespec){0};
    return index_put(index, entry->path, &row, err);
}

int64_t mirror_find(struct mirror *mirror, struct error *err)
{
    struct merge *merge = &mirror->merge;
    struct changes *changes = &mirror->changes;
    changes_free(changes);
    merge->failed = 0;
    merge->pass++;
    if (changes_find(merge, mirror->closes, changes, err) < 0 ||
        listing_replay(changes->in_the_way, announce, merge->index, err) < 0 ||
        listing_replay(changes->deleted, announce, merge->index, err) < 0 ||
        listing_replay(changes->directories, announce, merge->index, err) < 0 ||
        listing_replay(changes->files, announce, merge->index, err) < 0 ||
        index_commit(merge->index, err) < 0)
        return -1;
    if (merge->failed > 0)
        return error_set(err, EIO, "%lld of its entries cannot be read", (long long)merge->failed);
    return listing_totals(changes->in_the_way).entries +
           listing_totals(changes->directories).entries + listing_totals(changes->files).entries +
           listing_totals(changes->deleted).entries;
}

int64_t mirror_bytes(const struct mirror *mirror)
{
    return mirror->tree->bytes + listing_totals(mirror->changes.files).bytes;
}

static int commit(struct mirror *mirror, enum mirror_step step, struct error *err)
{
    json_auto_t *receipt =
        line_write_number(mirror->line, step, err) < 0 ? NULL : line_receive(mirror->line, err);
    mirror->batch_steps = mirror->batch_bytes = 0;
    return receipt ? index_commit(mirror->merge.index, err) : -1;
}

static int write_entry(struct line *line, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER encoded = {0};
    entry_encode(entry, &encoded);
    return line_write_block(line, &encoded, err);
}

static int begin_step(struct mirror *mirror, enum mirror_step step, const struct entry *entry,
                      struct error *err)
{
    bool is_full = mirror->batch_steps >= BATCH_STEPS || mirror->batch_bytes >= BATCH_BYTES;
    if (is_full && commit(mirror, MIRROR_COMMIT, err) < 0)
        return -1;
    mirror->batch_steps++;
    mirror->batch_bytes += step == MIRROR_PUT ? entry_data_bytes(entry) : 0;
    return line_write_number(mirror->line, step, err) < 0 ? -1
                                                          : write_entry(mirror->line, entry, err);
}

/* Returns 1 if it has gone whole. */
static int put(struct mirror *mirror, struct entry *entry, struct error *err)
{
    struct merge *merge = &mirror->merge;
    AUTO_FD int fd = S_ISDIR(entry->mode)
                         ? dir_open(merge->local, entry->path)
                         : merge_open_closed(merge, &(struct step){.entry = entry}, err);
    if (fd >= 0 && merge->job_is_running)
        entry_settle(entry);
    int sent = fd < 0 ? 0
               : begin_step(mirror, MIRROR_PUT, entry, err) < 0
                   ? -1
                   : stream_send(mirror->line, fd, entry, err);
    if (sent == 0 && !merge->job_is_running)
        return error_set(err, EIO, "%s cannot be read, or is still changing", entry->path);
    return sent;
}

static int make_directory(void *mirror, const struct entry *found, struct error *err)
{
    struct entry entry = *found;
    return put(mirror, &entry, err) < 0 ? -1 : 0;
}

/* Returns 1 if the twin has this version under another name, and has been told to link it. */
static int link_to_sent(struct mirror *mirror, const struct entry *entry, struct error *err)
{
    AUTO_STRINGS others = {0};
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    struct db *index = mirror->merge.index;
    if (index_other_names(index, entry, &others, err) < 0)
        return -1;
    for (size_t i = 0; i < others.count; i++) {
        if (index_get(index, others.items[i], &row, err) < 0)
            return -1;
        row.local.path = others.items[i];
        if (entry_same_version(&row.local, entry))
            return begin_step(mirror, MIRROR_LINK, entry, err) < 0 ||
                           write_entry(mirror->line, &row.local, err) < 0
                       ? -1
                       : 1;
    }
    return 0;
}

/* Removing or replacing a directory in the twin takes all that is in it. While the job runs, that
 * may be the only copy there of a file whose new name has not been sent. */
static int must_spare(const struct mirror *mirror, const char *path, struct error *err)
{
    if (!mirror->merge.job_is_running)
        return 0;
    AUTO_FREE char *first = text_format(err, "%s/", path);
    AUTO_FREE char *last = text_format(err, "%s%c", path, '/' + 1);
    return first && last ? db_run(mirror->merge.index, "any_between",
                                  DB_ARGS(db_text(first), db_text(last)), NULL, NULL, err)
                         : -1;
}

/* The row keeps no version of the source, so a later job takes this file from the gateway. */
static int send_entry(void *context, const struct entry *found, struct error *err)
{
    struct mirror *mirror = context;
    struct index_row row = {.source = ENTRY_NONE, .local = *found};
    int waits = S_ISDIR(found->mode) ? 0 : must_spare(mirror, found->path, err);
    if (waits != 0)
        return waits < 0 ? -1 : 0;
    int sent = entry_is_linked(found) ? link_to_sent(mirror, found, err) : 0;
    if (sent == 0)
        sent = put(mirror, &row.local, err);
    return sent <= 0 ? sent : index_put(mirror->merge.index, found->path, &row, err);
}

static int send_removal(void *context, const struct entry *gone, struct error *err)
{
    struct mirror *mirror = context;
    int due = pass_is_due(&mirror->merge, gone, err);
    if (due <= 0)
        return due;
    int waits = must_spare(mirror, gone->path, err);
    if (waits != 0)
        return waits < 0 ? -1 : 0;
    return begin_step(mirror, MIRROR_REMOVE, gone, err) < 0
               ? -1
               : index_drop(mirror->merge.index, gone->path, err);
}

static int send_changes(struct mirror *mirror, struct error *err)
{
    const struct changes *changes = &mirror->changes;
    struct db *index = mirror->merge.index;
    if (listing_replay(changes->in_the_way, send_removal, mirror, err) < 0 ||
        listing_replay(changes->directories, make_directory, mirror, err) < 0 ||
        listing_replay(changes->files, send_entry, mirror, err) < 0 ||
        listing_replay(changes->deleted, send_removal, mirror, err) < 0 ||
        listing_replay(changes->directories, send_entry, mirror, err) < 0 ||
        db_run(index, "forget_old_misses", DB_ARGS(db_int(mirror->merge.pass)), NULL, NULL, err) <
            0)
        return -1;
    return commit(mirror, MIRROR_END, err);
}

int mirror_send(struct mirror *mirror, struct line *line, struct error *err)
{
    struct error ignored;
    struct tree *tree = mirror->tree;
    mirror->line = line;
    if (send_changes(mirror, err) < 0) {
        index_roll_back(mirror->merge.index);
        return -1;
    }
    if (index_measure(mirror->merge.index, &tree->files, &tree->bytes, &ignored) == 0) {
        tree->charge = tree->bytes;
        tree_save(tree, FILE_DURABLE, &ignored);
    }
    return 0;
}
