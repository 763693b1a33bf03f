/* 1. The feed is opened only on a root that the catalog has accepted, so a bare mount point gets no
 *    mark; and before the scan that fills its first gap, so nothing falls between the two.
 * 2. A batch is acknowledged only after the turn that applied it has committed, and with it
 *    the places in any logs. So a restart goes on from those, with no scan.
 * 3. A round (catalog/track.h) answers for what had happened before its first turn. */
#include "hsm/follower.h"

#include <string.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/places.h"
#include "catalog/totals.h"
#include "catalog/track.h"
#include "fs/lustre/files.h"
#include "hsm/hsm.h"

enum {
    POLL_MS = 25,
    SLICE_MS = 1000,
    BUSY_MS = 100,
    RETRY_MS = 2000,
    SWEEP_MS = 10000,
    MOST_FAILURES = 30, /* in a row; then the batch itself may be the cause, and a scan is tried */
};

/* What other threads see. */
struct standing {
    const char *source;    /* NULL: none is chosen yet */
    struct error reason;   /* why it is scans */
    struct error problem;  /* no code: there is none */
    int64_t current_at_ms; /* the catalog has all that happened before; 0: not known */
    int64_t scanned_at_ms;
    int64_t waiting;
    int64_t applied;
    int64_t gaps;
    int64_t turns;
    int64_t served;
    int64_t failed_ticket;
    bool is_scanning;
};

struct follower {
    const struct config *config;
    struct reporter log;
    const atomic_bool *is_stopping;
    _Atomic int64_t tickets;
    _Atomic int64_t complaints; /* since the last whole scan began */

    char *changelog_user;
    struct fs_id root; /* zero: not attached */
    struct fs_feed *feed;
    bool needs_scan;
    int64_t next_scan_ms;
    int64_t swept_ms;
    int failures;

    struct track_round round;
    bool is_in_round;
    int64_t round_ticket;
    int64_t round_at_ms;
    int64_t round_seen;

    struct standing standing;
    pthread_mutex_t lock;
    struct standing published;
};

struct follower *follower_create(const struct config *config, const char *changelog_user,
                                 struct reporter log, const atomic_bool *is_stopping,
                                 struct error *err)
{
    AUTO_FREE struct follower *follower = malloc(sizeof(*follower));
    if (!follower) {
        error_memory(err);
        return NULL;
    }
    *follower = (struct follower){config, log, is_stopping, .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *user =
        config->lustre.changelog_user ? config->lustre.changelog_user : changelog_user;
    return user && text_replace(&follower->changelog_user, user, err) < 0 ? NULL : TAKE(follower);
}

static void detach(struct follower *follower)
{
    cleanup_fs_feed(&follower->feed);
    follower->feed = NULL;
    follower->root = (struct fs_id){0};
    follower->standing.source = NULL;
    follower->standing.is_scanning = false;
    follower->round = (struct track_round){0};
    follower->is_in_round = false;
}

void follower_destroy(struct follower *follower)
{
    detach(follower);
    free(follower->changelog_user);
    free(follower);
}

static void publish(struct follower *follower)
{
    HOLD(&follower->lock);
    follower->published = follower->standing;
}

/* A mark covers a whole file system, and slows every change to it. */
static bool is_on_system_disk(const struct fs *fs)
{
    static const char *const places[] = {"/", "/tmp", "/var/tmp"};
    struct stat root, place;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (fstat(fs_root(fs), &root) == 0 && stat(places[i], &place) == 0 &&
            place.st_dev == root.st_dev)
            return true;
    return false;
}

static int recall_place(void *context, struct fs_place *place, struct error *err)
{
    const struct follower *follower = context;
    AUTO(catalog) catalog = catalog_open(&follower->config->catalog, CATALOG_READ, err);
    return catalog ? places_recall(catalog, place, err) : -1;
}

static bool keeps_logs(const struct follower *follower)
{
    return follower->feed && fs_feed_place(follower->feed, 0);
}

static struct fs_feed *open_feed(struct follower *follower, const struct fs *fs,
                                 struct error *why_not)
{
    const struct config *config = follower->config;
    struct fs_feed_options options = {config->feed.follow_reads, follower->changelog_user,
                                      recall_place, follower};
    if (!config->feed.follow)
        error_set(why_not, ENOTSUP, "feed { follow } is off");
    else if (!config->feed.follow_system_disk && !fs_lustre(fs) && is_on_system_disk(fs))
        error_set(why_not, ENOTSUP,
                  "it is on the system's own disk, and feed { follow_system_disk } is off");
    else
        return fs_feed_open(fs, &options, why_not);
    return NULL;
}

static int enter_root(const struct config *config, const struct fs *fs, struct error *err)
{
    AUTO(catalog) catalog = catalog_open(&config->catalog, CATALOG_WRITE_IF_FREE, err);
    return catalog ? catalog_track_root(catalog, fs, err) : -1;
}

static int attach(struct follower *follower, const struct fs *fs, struct fs_id root,
                  struct error *err)
{
    const struct config *config = follower->config;
    struct standing *standing = &follower->standing;
    detach(follower);
    if (enter_root(config, fs, err) < 0)
        return -1;
    struct error why_not;
    follower->feed = open_feed(follower, fs, &why_not);
    bool lacks_log =
        !follower->feed && fs_lustre(fs) && follower->changelog_user && config->feed.follow;
    standing->reason = (struct error){0};
    /* An MDT that is down will be back, with its records. */
    if (lacks_log && why_not.code != ENOTSUP) {
        *err = why_not;
        return -1;
    }
    if (!follower->feed)
        standing->reason = why_not;
    follower->root = root;
    follower->needs_scan = !follower->feed && (config->feed.scan_interval > 0 || lacks_log);
    /* The last manager may have left directories unlisted, and no scan is coming. */
    follower->round.leaves_work = keeps_logs(follower);
    follower->next_scan_ms = INT64_MAX;
    standing->source = follower->feed ? fs_feed_source(follower->feed) : "scans";
    if (follower->feed)
        report(&follower->log, "following %s by %s", fs_path(fs), standing->source);
    else if (config->feed.scan_interval > 0)
        report(&follower->log, "scanning %s every %s: %s", fs_path(fs),
               units_duration(config->feed.scan_interval).text, standing->reason.text);
    else
        report(&follower->log, "%s %s: %s",
               lacks_log ? "scanning once, and not following," : "neither following nor scanning",
               fs_path(fs), standing->reason.text);
    return 0;
}

static void complain(void *context, const char *text)
{
    struct follower *follower = context;
    int64_t count = ++follower->complaints;
    if (count <= LIMIT_NOTICES_PER_PASS)
        report(&follower->log, "%s%s", text,
               count == LIMIT_NOTICES_PER_PASS ? "; millrace scan names any more" : "");
}

/* What one look at the file system found to do. */
struct chance {
    struct fs_batch batch;
    int64_t ticket;
    int64_t at_ms;
    int64_t taken_ms; /* by the steady clock */
};

static void end_round(struct follower *follower, const struct fs *fs)
{
    struct standing *standing = &follower->standing;
    const struct config *config = follower->config;
    int64_t interval = keeps_logs(follower) ? 0
                       : follower->feed     ? config->feed.rescan_interval
                                            : config->feed.scan_interval;
    if (follower->round.is_whole) {
        standing->scanned_at_ms = follower->round.began_at * 1000;
        follower->next_scan_ms = interval > 0 ? clock_steady_ms() + interval : INT64_MAX;
        report(&follower->log, "scanned %s: %lld seen, %lld failed", fs_path(fs),
               (long long)follower->round_seen, (long long)follower->round.failures);
    }
    if (follower->round_at_ms != 0 && (follower->feed || follower->round.is_whole)) {
        standing->current_at_ms = follower->round_at_ms;
        standing->served = follower->round_ticket;
    }
    if (!follower->round.leaves_work)
        follower->swept_ms = clock_steady_ms();
    follower->round = (struct track_round){.leaves_work = follower->round.leaves_work};
    follower->is_in_round = standing->is_scanning = false;
}

static int commit_turn(struct follower *follower, const struct fs *fs, const struct chance *chance,
                       struct error *err)
{
    struct catalog_freshness freshness;
    AUTO(catalog) catalog = catalog_open(&follower->config->catalog, CATALOG_WRITE_IF_FREE, err);
    if (!catalog || catalog_freshness(catalog, &freshness, err) < 0)
        return -1;
    if (!follower->is_in_round) {
        follower->round_ticket = chance->ticket;
        follower->round_at_ms = chance->batch.is_partial ? 0 : chance->at_ms;
    }
    /* What has moved twice is missing until the second move is applied, so a sweep waits for a
     * lull, if one comes soon enough. */
    struct track_turn turn = {
        .feed = chance->batch.is_due ? follower->feed : NULL,
        .doubts_all = chance->batch.has_gap || follower->needs_scan ||
                      (freshness.scanned_at == 0 && !follower->round.is_whole),
        .sweeps = !chance->batch.is_due || follower->round_ticket > follower->standing.served ||
                  clock_steady_ms() - follower->swept_ms >= SWEEP_MS,
        .slice_ms = SLICE_MS,
    };
    if (turn.doubts_all) {
        follower->round_seen = 0;
        follower->complaints = 0;
        follower->standing.is_scanning = true;
        publish(follower);
    }
    int64_t settling_ms = chance->taken_ms + TRACK_SETTLE_MS + 1 - clock_steady_ms();
    if (settling_ms > 0)
        clock_sleep_ms(settling_ms);
    struct scan_options options = {.problems = {complain, follower},
                                   .is_stopping = follower->is_stopping};
    struct scan_totals totals = {0};
    int result = catalog_track(catalog, fs, &turn, &follower->round, &options, &totals, err);
    follower->round_seen += totals.seen;
    return result;
}

static int take_turn(struct follower *follower, const struct fs *fs, const struct chance *chance,
                     struct error *err)
{
    struct standing *standing = &follower->standing;
    const struct fs_batch *batch = &chance->batch;
    if (commit_turn(follower, fs, chance, err) < 0)
        return -1;
    follower->is_in_round = true;
    follower->needs_scan = false;
    standing->turns++;
    if (batch->has_gap && *batch->loss) {
        standing->gaps++;
        report(&follower->log, "changes to %s %s; scanning it", fs_path(fs), batch->loss);
    }
    if (batch->is_due) {
        standing->applied += (int64_t)batch->count;
        standing->waiting = 0;
        fs_feed_acknowledge(follower->feed);
    }
    if (follower->round.is_done)
        end_round(follower, fs);
    return 0;
}

static struct fs *open_tree(struct follower *follower, struct error *err)
{
    struct fs_file root;
    AUTO(fs) fs = fs_open(follower->config->filesystem.path, err);
    if (!fs || hsm_exclude_own(follower->config, fs, err) < 0)
        return NULL;
    if (fs_examine(fs, fs_root(fs), "", &root) < 0) {
        error_sys(err, "cannot examine %s", fs_path(fs));
        return NULL;
    }
    if (!fs_id_equal(root.id, follower->root) && attach(follower, fs, root.id, err) < 0)
        return NULL;
    return TAKE(fs);
}

/* Returns 1 if there is more to do at once. */
static int look(struct follower *follower, int64_t ticket, struct error *err)
{
    struct standing *standing = &follower->standing;
    AUTO(fs) fs = open_tree(follower, err);
    if (!fs)
        return -1;
    struct chance chance = {.ticket = ticket, .at_ms = clock_wall_ms()};
    if (follower->feed && fs_feed_take(follower->feed, fs, &chance.batch, err) < 0) {
        detach(follower);
        return err->code == ENODEV || err->code == ENOTSUP ? 1 : -1;
    }
    chance.taken_ms = clock_steady_ms();
    standing->waiting = chance.batch.is_due ? (int64_t)chance.batch.count : 0;
    bool is_asked = ticket > standing->served;
    if (!follower->is_in_round &&
        (chance.taken_ms >= follower->next_scan_ms || (is_asked && !follower->feed)))
        follower->needs_scan = true;
    if (!chance.batch.is_due && !follower->is_in_round && !follower->needs_scan &&
        !follower->round.leaves_work) {
        standing->current_at_ms = follower->feed ? chance.at_ms : standing->current_at_ms;
        standing->served = ticket;
        follower->swept_ms = chance.taken_ms;
        return 0;
    }
    publish(follower);
    if (take_turn(follower, fs, &chance, err) < 0)
        return -1;
    return follower->is_in_round || chance.batch.is_partial || ticket > standing->served;
}

/* Returns how long to pause. */
static int64_t note_failure(struct follower *follower, int64_t ticket, const struct error *err)
{
    struct standing *standing = &follower->standing;
    if (err->code == EBUSY || *follower->is_stopping)
        return BUSY_MS;
    if (strcmp(err->text, standing->problem.text) != 0)
        report(&follower->log, "cannot keep the catalog up to date: %s", err->text);
    standing->problem = *err;
    standing->failed_ticket = ticket;
    if (++follower->failures % MOST_FAILURES == 0)
        detach(follower);
    return RETRY_MS;
}

static void note_success(struct follower *follower)
{
    if (follower->failures > 0)
        report(&follower->log, "the catalog is being kept up to date again");
    follower->failures = 0;
    follower->standing.problem = (struct error){0};
}

void follower_run(struct follower *follower)
{
    while (!*follower->is_stopping) {
        struct error err;
        int64_t ticket = follower->tickets;
        int64_t until = clock_steady_ms();
        int more = look(follower, ticket, &err);
        if (more >= 0)
            note_success(follower);
        if (more < 0)
            until = clock_steady_ms() + note_failure(follower, ticket, &err);
        else if (more == 0)
            until += follower->config->feed.delay;
        publish(follower);
        do
            clock_sleep_ms(POLL_MS);
        while (clock_steady_ms() < until && follower->tickets == ticket && !*follower->is_stopping);
    }
}

static json_t *text_or_null(const struct error *error)
{
    return error->code != 0 ? json_bytes(error->text) : json_null();
}

json_t *follower_describe(struct follower *follower)
{
    HOLD(&follower->lock);
    const struct standing *now = &follower->published;
    int64_t behind_ms = clock_wall_ms() - now->current_at_ms;
    bool is_live = now->source && now->reason.code == 0 && now->problem.code == 0;
    return json_pack("{so sb ss? so so sb so sI sI sI sI sI}", "path",
                     json_bytes(follower->config->filesystem.path), "live", is_live, "source",
                     now->source, "reason", text_or_null(&now->reason), "problem",
                     text_or_null(&now->problem), "scanning", now->is_scanning, "behind_ms",
                     now->current_at_ms ? json_integer(behind_ms > 0 ? behind_ms : 0) : json_null(),
                     "scanned_at", (json_int_t)now->scanned_at_ms, "waiting",
                     (json_int_t)now->waiting, "applied", (json_int_t)now->applied, "overflows",
                     (json_int_t)now->gaps, "turns", (json_int_t)now->turns);
}

int64_t follower_hurry(struct follower *follower)
{
    return ++follower->tickets;
}

int follower_has_served(struct follower *follower, int64_t ticket, struct error *err)
{
    HOLD(&follower->lock);
    const struct standing *now = &follower->published;
    if (now->served >= ticket || now->failed_ticket < ticket || now->problem.code == 0)
        return now->served >= ticket;
    return error_set(err, EIO, "%s", now->problem.text);
}
