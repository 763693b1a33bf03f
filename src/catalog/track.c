#include "catalog/track.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/text.h"
#include "catalog/edit.h"
#include "catalog/folder.h"
#include "catalog/unrecorded.h"
#include "fs/lustre/files.h"

/* A directory that was not at its path is found by the listing of its new parent, and listed in the
 * next pass. While directories move flat out, there would be no last pass. */
enum { MOST_PASSES = 16 };
enum { LEAST_SWEEP_MS = 50 };

static int enter_root(struct catalog *catalog, const struct fs *fs, struct error *err)
{
    static char root[] = "";
    AUTO_PAGE page = {0};
    uint64_t children = 0;
    pthread_mutex_lock(&catalog->lock);
    int found = rows_by_name(catalog, ABOVE_ROOT, "", &page, err);
    if (found > 0)
        found = rows_numbers(catalog, "count_children",
                             DB_ARGS(db_int(page.rows->item.key), db_int(1)), &children, 1, err);
    pthread_mutex_unlock(&catalog->lock);
    struct scan_options options = {.is_shallow = true, .accepts_new_root = children == 0};
    return found < 0 ? -1
                     : catalog_scan(catalog, fs, &(struct strings){(char *[]){root, NULL}, 1},
                                    &options, &(struct scan_totals){0}, err);
}

int catalog_track_root(struct catalog *catalog, const struct fs *fs, struct error *err)
{
    AUTO_PAGE page = {0};
    struct fs_file root;
    if (fs_examine(fs, fs_root(fs), "", &root) < 0)
        return error_sys(err, "cannot examine %s", fs_path(fs));
    pthread_mutex_lock(&catalog->lock);
    int found = rows_by_name(catalog, ABOVE_ROOT, "", &page, err);
    pthread_mutex_unlock(&catalog->lock);
    if (found < 0)
        return -1;
    return found && fs_id_equal(page.rows->item.id, root.id) ? 0 : enter_root(catalog, fs, err);
}

/* Sets `path` to where the catalog has the directory `key`. Returns 1, or 0 if that is in limbo. */
static int path_of(struct catalog *catalog, int64_t key, struct buffer *path, struct error *err)
{
    HOLD(&catalog->lock);
    return rows_path(catalog, key, "", path, err);
}

static int take_names(struct folder *folder, const char *const *names, size_t count,
                      struct error *err)
{
    AUTO_FREE struct sighting *sightings = calloc(count, sizeof(*sightings));
    AUTO_FREE const char **absent = calloc(count, sizeof(*absent));
    size_t present_count = 0;
    size_t absent_count = 0;
    if (!sightings || !absent)
        return error_memory(err);
    for (size_t i = 0; i < count; i++) {
        enum presence presence = folder_look(folder, names[i], &sightings[present_count]);
        present_count += presence == NAME_PRESENT;
        if (presence == NAME_ABSENT)
            absent[absent_count++] = names[i];
    }
    if (folder_take(folder, sightings, present_count, err) < 0)
        return -1;
    for (size_t i = 0; i < absent_count; i++)
        if (reconcile_absent(&folder->scanner->with, folder->key, absent[i], err) < 0)
            return -1;
    return 0;
}

/* The change waits for the next one there, so that one bad file holds up no others. */
static int pass_over(const struct scanner *scanner, const struct error *problem)
{
    if (problem->code == ENOENT || problem->code == ESTALE)
        return 0;
    scanner->with.totals->failed++;
    if (scanner->options->problems.report)
        report(&scanner->options->problems, "a file that has changed in %s: %s",
               fs_path(scanner->with.fs), problem->text);
    return 0;
}

/* Looks at an open file, and sets `seen->key` if the catalog has it. */
static int take_file(struct scanner *scanner, int fd, struct sighting *seen, struct error *err)
{
    *seen = (struct sighting){.entry = ENTRY_NONE, .dir = fd};
    if (scan_examine(scanner->with.fs, fd, "", &seen->entry, &seen->id) < 0 ||
        seen->entry.nlink == 0)
        return 0;
    /* Reading traits opens the file, which may be outside the tree. */
    int is_known =
        fs_lustre(scanner->with.fs) ? catalog_has(scanner->with.catalog, seen->id, err) : 1;
    if (is_known <= 0)
        return is_known;
    if (scanner_read_traits(scanner, seen, err) < 0)
        pass_over(scanner, err);
    int result = reconcile_file(&scanner->with, seen, err);
    free(TAKE(seen->traits));
    return result;
}

static int take_change(void *context, int fd, const char *const *names, size_t count,
                       struct error *err)
{
    struct scanner *scanner = context;
    struct sighting seen;
    AUTO_BUFFER path = {0};
    if (fd < 0) {
        error_fill_sys(err, "cannot open it");
        return pass_over(scanner, err);
    }
    if (scanner_check(scanner, err) < 0 || take_file(scanner, fd, &seen, err) < 0)
        return -1;
    if (seen.key == 0 || count == 0 || !S_ISDIR(seen.entry.mode))
        return 0;
    /* One in limbo is kept up to date too, as it may come back. */
    if (path_of(scanner->with.catalog, seen.key, &path, err) < 0)
        return -1;
    AUTO(folder) folder = folder_create(scanner, fcntl(fd, F_DUPFD_CLOEXEC, 3), seen.key,
                                        buffer_take(&path, err), err);
    if (!folder)
        return -1;
    return folder->depth > LIMIT_TREE_DEPTH + 1 ? 0 : take_names(folder, names, count, err);
}

/* Whether `path`, which it cuts up, leads through a mount point. */
static bool is_hidden(const struct fs *fs, char *path)
{
    AUTO_FD int dir = fcntl(fs_root(fs), F_DUPFD_CLOEXEC, 3);
    for (const char *name; (name = strsep(&path, "/"));) {
        struct fs_file file;
        if (fs_examine(fs, dir, name, &file) < 0)
            return false;
        if (file.is_foreign)
            return true;
        int next = dir_open_below(dir, name, O_PATH | O_DIRECTORY);
        close_fd(&dir);
        dir = next;
    }
    return false;
}

static bool is_newborn(const struct folder *folder)
{
    struct statx status;
    if (statx(folder->fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return false;
    int64_t now = clock_wall_ms();
    if (status.stx_btime.tv_sec > now / 1000 || status.stx_btime.tv_sec < now / 1000 - 1)
        return false;
    int64_t age = now - status.stx_btime.tv_sec * 1000 - status.stx_btime.tv_nsec / NS_PER_MS;
    return age >= 0 && age < TRACK_SETTLE_MS;
}

/* Some unlisted directories, which the pool shares out. */
struct share {
    struct scanner *scanner;
    struct folder *root;
    struct page page;
    int64_t deadline_ms;
    atomic_size_t next;
    atomic_bool has_progress;
};

/* Returns 1 if it is no longer unlisted. */
static int list_one(const struct share *share, const struct catalog_item *item, struct error *err)
{
    struct scanner *scanner = share->scanner;
    AUTO_BUFFER path = {0};
    AUTO(folder) folder = NULL;
    struct sighting self;
    int64_t now = clock_wall_ns();
    int is_in_tree = path_of(scanner->with.catalog, item->key, &path, err);
    if (is_in_tree <= 0)
        return is_in_tree;
    int opening = folder_open(share->root, buffer_text(&path),
                              (struct folder_id){item->key, item->id}, true, &folder, err);
    if (opening < 0)
        return -1;
    if (opening == FOLDER_ELSEWHERE && !is_hidden(scanner->with.fs, path.data))
        return 0;
    if (!folder)
        return reconcile_listed(&scanner->with, item->key, now, err) < 0 ? -1 : 1;
    if (is_newborn(folder))
        return 0;
    return take_file(scanner, folder->fd, &self, err) < 0 || folder_list(folder, err) < 0 ? -1 : 1;
}

static void list_share(void *task)
{
    struct share *share = task;
    struct error err;
    for (size_t i; (share->next == 0 || clock_steady_ms() < share->deadline_ms) &&
                   !scanner_is_to_stop(share->scanner) &&
                   (i = share->next++) < share->page.count;) {
        int listed = list_one(share, &share->page.rows[i].item, &err);
        if (listed < 0)
            first_error_keep(&share->scanner->failure, &err);
        if (listed > 0)
            share->has_progress = true;
    }
}

static int fetch_unlisted(struct catalog *catalog, int64_t after, struct page *page,
                          struct error *err)
{
    HOLD(&catalog->lock);
    return rows_fetch(catalog, "unlisted", DB_ARGS(db_int(after), db_int(PAGE_ROWS)), page, err);
}

static int list_some(struct share *share, struct track_round *round, struct error *err)
{
    struct scanner *scanner = share->scanner;
    int count = fetch_unlisted(scanner->with.catalog, round->cursor, &share->page, err);
    if (count < 0)
        return -1;
    if (count == 0) {
        round->passes++;
        round->is_listed =
            round->passes > 0 && (!round->has_progress || round->passes >= MOST_PASSES);
        round->leaves_work = round->has_progress;
        round->cursor = 0;
        round->has_progress = false;
        return 0;
    }
    share->next = 0;
    share->has_progress = false;
    for (int i = 0; i < count && i < scanner->threads; i++)
        pool_submit(scanner->pool, list_share, share);
    pool_drain(scanner->pool);
    if (scanner_check(scanner, err) < 0)
        return -1;
    size_t begun = share->next < share->page.count ? share->next : share->page.count;
    round->cursor = share->page.rows[begun - 1].item.key;
    round->has_progress = round->has_progress || share->has_progress;
    return 0;
}

static int list_until(struct scanner *scanner, struct track_round *round, int64_t deadline_ms,
                      struct error *err)
{
    AUTO(folder) root = folder_of_root(scanner, err);
    struct share share = {.scanner = scanner, .root = root, .deadline_ms = deadline_ms};
    int result = root ? 0 : -1;
    for (bool has_time = true; result == 0 && !round->is_listed && has_time;
         has_time = clock_steady_ms() < deadline_ms)
        result = list_some(&share, round, err);
    page_free(&share.page);
    return result;
}

static int doubt_all(const struct reconciler *with, struct track_round *round, struct error *err)
{
    /* A pass that is under way goes on, or repeated gaps would starve the highest keys. */
    *round = (struct track_round){.is_whole = true,
                                  .began_at = with->now,
                                  .cursor = round->cursor,
                                  .passes = round->cursor > 0 ? -1 : 0};
    HOLD(&with->catalog->lock);
    int result = edit_begin(with->catalog, err);
    if (result == 0)
        result = rows_write(with->catalog, "doubt_all", NULL, err);
    return edit_end(with->catalog, result, false, err);
}

static int end_round(const struct reconciler *with, bool sweeps, int64_t deadline_ms,
                     struct track_round *round, struct error *err)
{
    int has_more = reconcile_sweep(with, sweeps ? deadline_ms + LEAST_SWEEP_MS : 0, err);
    round->leaves_work = round->leaves_work || has_more > 0;
    round->is_done = !sweeps || has_more == 0;
    return has_more;
}

int catalog_track(struct catalog *catalog, const struct fs *fs, const struct track_turn *turn,
                  struct track_round *round, const struct scan_options *options,
                  struct scan_totals *totals, struct error *err)
{
    AUTO_SCANNER scanner = {0};
    struct track_round next = *round;
    int64_t failed_before = totals->failed;
    /* Changes may mark directories that this pass has been by. */
    next.has_progress = next.has_progress || (turn->feed && next.cursor > 0);
    next.is_listed = false;
    if (catalog_track_root(catalog, fs, err) < 0 ||
        scanner_start(&scanner, catalog, fs, options, totals, err) < 0 ||
        (turn->doubts_all && doubt_all(&scanner.with, &next, err) < 0) ||
        (turn->feed && fs_feed_each(turn->feed, fs, take_change, &scanner, err) < 0) ||
        list_until(&scanner, &next, clock_steady_ms() + turn->slice_ms, err) < 0 ||
        (next.is_listed && end_round(&scanner.with, turn->sweeps || next.is_whole,
                                     clock_steady_ms() + turn->slice_ms, &next, err) < 0))
        return -1;
    next.failures += totals->failed - failed_before;
    struct catalog_freshness scan = {next.began_at, next.failures};
    if (reconcile_commit(&scanner.with, next.is_whole && next.is_done ? &scan : NULL, turn->feed,
                         err) < 0)
        return -1;
    *round = next;
    return 0;
}
