#include "queue/finder.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "fs/lustre/files.h"
#include "hsm/save.h"
#include "hsm/sight.h"
#include "move/links.h"
#include "queue/lookup.h"
#include "queue/reach.h"

enum { FLUSH_REQUESTS = 4096, FLUSH_BYTES = 1 << 20, FLUSH_MS = 1000, CHECK_ENTRIES = 512 };

struct finder {
    struct queue *queue;
    const struct ticket *ticket;
    struct reach *reach;
    struct lookup *lookup;
    struct links *links; /* of released files, which one restore fills for all their names */
    struct hsm hsm;
    _Atomic int64_t seen;
    _Atomic int64_t covered;
    _Atomic int64_t lost_archive;
    struct first_error failure;

    pthread_mutex_t lock;
    struct requests *found; /* NULL while there are none */
    int64_t found_since;
};

static void finder_free(struct finder *finder)
{
    cleanup_requests(&finder->found);
    cleanup_lookup(&finder->lookup);
    cleanup_links(&finder->links);
    cleanup_reach(&finder->reach);
    hsm_close(&finder->hsm);
}

/* Ends the walk, for this reason unless there was one before. */
static int stop(struct finder *finder, struct error *err)
{
    first_error_keep(&finder->failure, err);
    return error_set(err, ECANCELED, "it was stopped");
}

/* The queue's own trouble is no fault of the ticket's. */
static int interrupt(struct finder *finder, struct error *err)
{
    err->code = ECANCELED;
    return stop(finder, err);
}

static struct requests *take_if_due(struct finder *finder)
{
    HOLD(&finder->lock);
    const struct requests *found = finder->found;
    bool is_due = found && (found->count >= FLUSH_REQUESTS || found->bytes >= FLUSH_BYTES ||
                            clock_steady_ms() - finder->found_since >= FLUSH_MS);
    return is_due ? TAKE(finder->found) : NULL;
}

static int flush_if_due(struct finder *finder, struct error *err)
{
    AUTO(requests) due = take_if_due(finder);
    return due && queue_add(finder->queue, finder->ticket->id, due, err) < 0
               ? interrupt(finder, err)
               : 0;
}

static int collect(struct finder *finder, const struct file_request *like, const struct error *why,
                   struct error *err)
{
    HOLD(&finder->lock);
    if (!finder->found) {
        finder->found_since = clock_steady_ms();
        finder->found = requests_create(err);
    }
    struct file_request *request = finder->found ? requests_add(finder->found, like, err) : NULL;
    if (request && why)
        file_request_fail(request, why);
    return request ? 0 : -1;
}

/* With `why`, it has failed already. */
static int add(struct finder *finder, const struct file_request *like, const struct error *why,
               struct error *err)
{
    return collect(finder, like, why, err) < 0 ? interrupt(finder, err) : flush_if_due(finder, err);
}

static int covers(struct finder *finder, const struct walk_item *item, struct error *err)
{
    int is_covered = reach_covers(finder->reach, item, err);
    finder->covered += is_covered > 0;
    return is_covered < 0 ? stop(finder, err) : is_covered;
}

static bool may_be_told(struct finder *finder, const char *path)
{
    struct error ignored;
    if (finder->ticket->reach == REACH_ALL)
        return true;
    AUTO_BUFFER target = {0};
    AUTO_FD int dir = dir_open_parent(fs_root(finder->hsm.fs), path);
    struct walk_item item = {
        {.path = path, .target = ""}, dir, *path ? path_name(path) : ".", .fd = -1};
    return dir >= 0 && entry_stat(dir, item.name, ENTRY_CACHED, &item.entry) == 0 &&
           entry_read_target(dir, item.name, &item.entry, &target) == 0 &&
           covers(finder, &item, &ignored) > 0;
}

static void hear_failure(void *context, const char *path, const struct error *why)
{
    struct finder *finder = context;
    if (!finder->failure.claimed && may_be_told(finder, path))
        add(finder, &(struct file_request){.path = path}, why, &(struct error){0});
}

/* Returns WALK_ENTER or WALK_SKIP. */
static int pass(struct finder *finder, const struct walk_item *item, struct error *err)
{
    if (finder->failure.claimed)
        return error_set(err, ECANCELED, "it was stopped");
    if (++finder->seen % CHECK_ENTRIES == 0 &&
        (queue_check_errand(finder->queue, finder->ticket->id, err) < 0 ||
         flush_if_due(finder, err) < 0))
        return interrupt(finder, err);
    int enters = S_ISDIR(item->entry.mode) ? reach_enters(finder->reach, item, err) : 1;
    return enters < 0 ? stop(finder, err) : enters ? WALK_ENTER : WALK_SKIP;
}

static int admit_to_archive(void *context, const struct walk_item *item, struct error *err)
{
    int step = pass(context, item, err);
    int is_covered =
        step == WALK_ENTER && !S_ISDIR(item->entry.mode) ? covers(context, item, err) : 1;
    return is_covered < 0 ? -1 : is_covered ? step : WALK_SKIP;
}

static int want_archived(void *context, const struct walk_item *item, struct fs_id id,
                         const char *hint, struct error *err)
{
    struct finder *finder = context;
    const struct entry *entry = &item->entry;
    struct fs_id_text file = fs_id_show(id);
    int is_covered = S_ISDIR(entry->mode) ? covers(finder, item, err)
                                          : entry->mode != 0 || finder->ticket->reach == REACH_ALL;
    struct file_request like = {.file = entry->mode ? file.text : "",
                                .path = entry->path,
                                .hint = hint,
                                .size = hint ? entry_data_bytes(entry) : 0,
                                .lane = hint ? finder->ticket->archive_id : CLERK_LANE};
    return is_covered <= 0 ? is_covered : add(finder, &like, NULL, err);
}

static int want_restored(struct finder *finder, const struct walk_item *item, struct fs_id id,
                         struct error *err)
{
    struct fs_marker marker;
    AUTO_WHEREABOUTS found = {0};
    int is_released =
        released_find(finder->hsm.fs, item->dir, item->name, &item->entry, &marker, err);
    if (is_released < 0)
        return err->code == ENOENT ? 0 : -1;
    /* It is cheap to ask whether a file is one's own, and the answer says that the path is. */
    int is_covered =
        is_released || finder->ticket->reach == REACH_OWN ? covers(finder, item, err) : 0;
    if (is_covered <= 0 || !is_released)
        return is_covered < 0 ? -1 : 0;
    int is_first = S_ISREG(item->entry.mode) && item->entry.nlink > 1
                       ? links_claim(finder->links, &item->entry, err)
                       : 1;
    if (is_first <= 0)
        return is_first;
    if (lookup_find(finder->lookup, &item->entry, id, &marker, &found, err) < 0) {
        if (!found.lacks_archive)
            return -1;
        finder->lost_archive = found.archive_id;
        return stop(finder, err);
    }
    struct fs_id_text file = fs_id_show(id);
    struct file_request like = {.file = file.text,
                                .path = item->entry.path,
                                .hint = found.hint.data,
                                .place = found.place.data,
                                .size = found.size,
                                .lane = found.archive_id};
    return add(finder, &like, NULL, err);
}

static int want_removed(struct finder *finder, const struct walk_item *item, struct fs_id id,
                        struct error *err)
{
    struct fs_id_text file = fs_id_show(id);
    int is_covered = covers(finder, item, err);
    return is_covered <= 0 || S_ISDIR(item->entry.mode)
               ? MIN(is_covered, 0)
               : add(finder, &(struct file_request){.file = file.text, .path = item->entry.path},
                     NULL, err);
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    struct finder *finder = context;
    struct fs_id id;
    int step = pass(finder, item, err);
    int belongs = step != WALK_ENTER ? 0
                                     : sight_identify(&finder->hsm, item->dir, item->name,
                                                      item->entry.path, &id, NULL, err);
    if (step < 0 || belongs <= 0)
        return step < 0 || belongs < 0 ? -1 : WALK_SKIP;
    bool restores = finder->ticket->verb == TICKET_RESTORE;
    return (restores ? want_restored : want_removed)(finder, item, id, err) < 0 ? -1 : WALK_ENTER;
}

static int walk_path(struct finder *finder, const char *path, struct error *err)
{
    int root = fs_root(finder->hsm.fs);
    struct walk walk = {.threads = mover_threads(&finder->hsm.mover, root, root),
                        .freshness = ENTRY_FRESH,
                        .context = finder,
                        .visit = visit,
                        .failed = hear_failure};
    bool removes_any = finder->ticket->verb == TICKET_REMOVE && finder->ticket->reach == REACH_ALL;
    bool is_by_fid =
        removes_any && fs_lustre(finder->hsm.fs) && lustre_fid_in_path(path, &(struct fs_id){0});
    AUTO_FD int fd = is_by_fid ? -1 : dir_open_below(root, path, O_PATH);
    if (fd >= 0)
        return walk_tree(&walk, root, path, -1, err);
    if (!is_by_fid && !dir_is_absent(errno))
        return error_sys(err, "cannot examine it");
    if (removes_any)
        return add(finder, &(struct file_request){.path = path}, NULL, err);
    return error_set(err, ENOENT, "it does not exist");
}

/* To an ordinary user, a path that has only others' files looks like one that is not there. */
static void find_at(struct finder *finder, struct saving *saving, const char *path)
{
    struct error err, why;
    int64_t covered = finder->covered;
    int starts = reach_starts(finder->reach, path, &err);
    if (starts < 0)
        stop(finder, &err);
    else if (starts && saving)
        saving_add(saving, path);
    else if (starts && walk_path(finder, path, &err) < 0)
        hear_failure(finder, path, &err);
    if (starts == 0 || (finder->ticket->reach == REACH_OWN && finder->covered == covered)) {
        error_fill(&why, EACCES, starts ? "nothing there is yours" : "you may not read it");
        add(finder, &(struct file_request){.path = path}, &why, &err);
    }
}

static int open_all(struct finder *finder, struct error *err)
{
    struct hsm *hsm = &finder->hsm;
    const struct ticket *ticket = finder->ticket;
    const struct config *config = hsm->config;
    if (!(finder->reach = reach_open(config, ticket, err)) ||
        hsm_open_tree(hsm, config->filesystem.path, err) < 0)
        return -1;
    if (ticket->verb == TICKET_RESTORE) {
        finder->lookup = lookup_open(config, ticket->archive_id, hsm->warnings, err);
        return finder->lookup && (finder->links = links_create(err)) ? 0 : -1;
    }
    const struct archive_config *which =
        archive_config_find(config->archives, ticket->archive_id, err);
    if (which && hsm_open_unpinned(hsm, which, err) < 0)
        finder->lost_archive = which->id;
    if (!hsm->archive)
        return -1;
    return archive_require_whole(hsm->archive, err) < 0 ? -1 : hsm_check_tree(hsm, err);
}

static int find_all(struct finder *finder, struct error *err)
{
    const struct ticket *ticket = finder->ticket;
    const struct save_proxy proxy = {true, admit_to_archive, want_archived, finder};
    struct save_totals totals = {0};
    AUTO(saving) saving = NULL;
    if (open_all(finder, err) < 0 ||
        (ticket->verb == TICKET_ARCHIVE &&
         !(saving = saving_begin_by_proxy(&finder->hsm, &proxy, &totals, err))))
        return -1;
    for (size_t i = 0; i < ticket->paths.count && !finder->failure.claimed; i++)
        find_at(finder, saving, ticket->paths.items[i]);
    if ((saving && saving_finish(saving, err) < 0) || first_error_get(&finder->failure, err) < 0)
        return -1;
    if (!finder->found && totals.unchanged == 0)
        return 0;
    if (!finder->found && !(finder->found = requests_create(err)))
        return -1;
    finder->found->unchanged = totals.unchanged;
    return queue_add(finder->queue, ticket->id, finder->found, err) < 0 ? interrupt(finder, err)
                                                                        : 0;
}

int finder_run(const struct config *config, struct queue *queue, const struct ticket *ticket,
               struct reporter warnings, int64_t *archive_id, struct error *err)
{
    __attribute__((cleanup(finder_free))) struct finder finder = {
        queue, ticket,
        .hsm = {config, {.context = &finder}, warnings, .hear_failure = hear_failure},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    if (find_all(&finder, err) == 0)
        return 0;
    /* These will not pass until somebody changes the configuration, or the program. */
    bool may_pass = err->code != EINVAL && err->code != EPROTO && err->code != ECANCELED;
    *archive_id = may_pass ? finder.lost_archive : 0;
    return -1;
}
