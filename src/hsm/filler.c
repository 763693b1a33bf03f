#include "hsm/filler.h"

#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/text.h"
#include "fs/lustre/files.h"
#include "hsm/fetch.h"
#include "hsm/names.h"
#include "hsm/reading.h"
#include "hsm/stub.h"
#include "hsm/summon.h"

/* Filled files share their syncs, while their readers wait. */
enum { BATCH_FILES = 256, BATCH_BYTES = 32 << 20, BATCH_MS = 250 };

/* Fails unless the file holds its version. */
static int read_again(const struct hold *hold, struct error *err)
{
    /* A budget of its own, as this thread may have a loan from the other. */
    struct hsm alone = {.mover.threads = 1};
    AUTO_READING reading = {&alone, .fd = fcntl(hold->fd, F_DUPFD_CLOEXEC, 0), .entry = ENTRY_NONE};
    struct hex128 checksum;
    if (entry_stat(reading.fd, "", ENTRY_CACHED, &reading.entry) < 0)
        return error_sys(err, "cannot examine it");
    if (layout_find(reading.fd, &reading.entry, &reading.layout, err) < 0)
        return -1;
    if (reading_checksum(&reading, NULL, &checksum, err) < 0)
        return -1;
    return strcmp(checksum.text, hold->marker.checksum) == 0
               ? 0
               : error_set(err, EAGAIN, "it was truncated while it was being restored");
}

int filler_fill(struct hsm *hsm, struct hold *hold, const struct fetched *fetched,
                enum restore_conflict conflict, struct error *err)
{
    const struct version *version = &fetched->version;
    if (strcmp(version->id.text, hold->marker.version) != 0)
        return error_set(err, EAGAIN, "it has just changed");
    if (strcmp(version->checksum.text, hold->marker.checksum) != 0 ||
        version->size != hold->marker.size)
        return error_set(err, EBADMSG, "the archive has other data for version %s",
                         version->id.text);
    /* A crash may have left it whole, and then it is kept even if its copy has gone bad. */
    if (hold->marker.is_moving) {
        if (read_again(hold, err) == 0)
            return hold_end_filling(hold, err);
        if (err->code != EAGAIN && conflict != CONFLICT_OVERWRITE)
            return error_wrap(err, "it may be whole, so only restore --overwrite replaces it");
    }
    int is_written = hold->marker.is_moving ? 0 : guard_is_written(hold->fd, err);
    if (is_written > 0 && read_again(hold, err) == 0)
        return 0;
    if (is_written < 0 || (is_written && conflict == CONFLICT_FAIL))
        return is_written < 0 ? -1 : released_conflict(err);
    if (is_written && conflict == CONFLICT_KEEP)
        return 0;
    if (is_written && ftruncate(hold->fd, version->size) < 0)
        return error_sys(err, "cannot give it its size");
    if (hold_begin_filling(hold, err) < 0)
        return -1;
    /* Where nothing holds up truncate(2), one may come between the writes. */
    if (fetched_write(fetched, hold->fd, err) == 0 &&
        (guard_sees_truncation(hold->guard) || read_again(hold, err) == 0) &&
        hold_end_filling(hold, err) == 0)
        return 0;
    hold_empty(hold, &(struct error){0});
    return -1;
}

struct filler {
    struct hsm *hsm;
    const struct guard *guard;
    struct restore *request;

    pthread_mutex_t lock;
    int stubs_lock; /* two runs would share their drafts */
    struct hold holds[BATCH_FILES];
    char *paths[BATCH_FILES];
    size_t count;
    int64_t bytes;
    int64_t since_ms;
};

static void conclude(struct filler *filler, const char *path, int64_t size, const struct error *err)
{
    filler->request->restored += !err;
    filler->request->bytes += err ? 0 : size;
    filler->hsm->mover.files_moved++;
    outcomes_tell(&filler->request->outcomes, filler->hsm, path, err);
}

static void finish_batch(struct filler *filler)
{
    struct error err;
    int result = holds_finish(filler->holds, filler->count, &err);
    for (size_t i = 0; i < filler->count; i++) {
        hold_drop(&filler->holds[i]);
        conclude(filler, filler->paths[i], filler->holds[i].marker.size, result < 0 ? &err : NULL);
        free(filler->paths[i]);
    }
    filler->count = 0;
    filler->bytes = 0;
}

static void flush(struct filler *filler)
{
    HOLD(&filler->lock);
    finish_batch(filler);
}

/* Takes the hold from the caller. */
static int add_filled(struct filler *filler, const char *path, struct hold *hold, struct error *err)
{
    HOLD(&filler->lock);
    if (!(filler->paths[filler->count] = text_format(err, "%s", path)))
        return -1;
    if (filler->count == 0)
        filler->since_ms = clock_steady_ms();
    filler->bytes += hold->marker.size;
    filler->holds[filler->count++] = *hold;
    *hold = (struct hold)HOLD_INIT;
    if (filler->count == BATCH_FILES || filler->bytes > BATCH_BYTES ||
        clock_steady_ms() - filler->since_ms > BATCH_MS)
        finish_batch(filler);
    return 0;
}

/* Whoever has the hold may be waiting for one of this batch, or be this batch. */
static int await_hold(struct filler *filler, struct hold *hold, int place, struct error *err)
{
    for (int64_t pause = 2;; clock_back_off(&pause, 100)) {
        if (hold_take(hold, filler->guard, fcntl(place, F_DUPFD_CLOEXEC, 0), false, err) == 0)
            return 0;
        hold_drop(hold);
        if (err->code != EWOULDBLOCK || mover_check_cancelled(&filler->hsm->mover, err) < 0)
            return -1;
        flush(filler);
    }
}

static int lock_stubs(struct filler *filler, struct error *err)
{
    HOLD(&filler->lock);
    if (filler->stubs_lock < 0)
        filler->stubs_lock = file_lock(filler->hsm->archive->dir, "stubs.lock", LOCK_EX, err);
    return filler->stubs_lock < 0 ? -1 : 0;
}

static int examine(const struct filler *filler, struct entry *entry, struct buffer *target,
                   struct error *err)
{
    AUTO_FD int place = dir_open_below(fs_root(filler->hsm->fs), entry->path, O_PATH);
    if (place < 0 || entry_stat(place, "", ENTRY_FRESH, entry) < 0 ||
        entry_read_target(place, "", entry, target) < 0)
        return error_sys(err, "cannot examine it");
    return take_fd(&place);
}

static int restore_stub(struct filler *filler, const char *path, const struct fetched *fetched,
                        struct error *err)
{
    struct entry stub = {.path = path, .target = ""};
    AUTO_BUFFER target = {0};
    struct stub_turn turn = {fetched->rest[2].number, fetched->rest[1].number};
    AUTO_FD int place =
        !turn.series && lock_stubs(filler, err) < 0 ? -1 : examine(filler, &stub, &target, err);
    if (place < 0 ||
        (S_ISLNK(stub.mode) && stub_restore(filler->hsm, &stub, fetched, turn, err) < 0))
        return -1;
    conclude(filler, path, fetched->version.size, NULL);
    return 0;
}

static int restore_one(struct filler *filler, const char *path, const struct fetched *fetched,
                       struct error *err)
{
    struct entry entry = {.path = path, .target = ""};
    AUTO_BUFFER target = {0};
    AUTO_HOLD hold = HOLD_INIT;
    AUTO_FD int place = examine(filler, &entry, &target, err);
    if (place < 0 || S_ISLNK(entry.mode))
        return place < 0 ? -1 : restore_stub(filler, path, fetched, err);
    if (fetched->version.size > BATCH_BYTES)
        flush(filler);
    if (fs_is_released(place, "") != 0 && await_hold(filler, &hold, place, err) < 0)
        return -1;
    if (!hold.is_released) {
        outcomes_tell(&filler->request->outcomes, filler->hsm, path, NULL);
        return 0;
    }
    if (filler_fill(filler->hsm, &hold, fetched, filler->request->conflict, err) < 0)
        return -1;
    return add_filled(filler, path, &hold, err);
}

bool filler_is_files_own(const struct error *err)
{
    return !fetch_is_fatal(err) || err->code == ENOSPC || err->code == EDQUOT;
}

static int take_file(void *context, const struct fetched *fetched, struct error *err)
{
    const struct filler *filler = context;
    const char *path = fetched->rest[0].bytes;
    if (restore_one(context, path, fetched, err) == 0)
        return 0;
    conclude(context, path, 0, err);
    bool goes_on =
        filler->request->goes_on_when_full ? filler_is_files_own(err) : !fetch_is_fatal(err);
    return goes_on ? 0 : -1;
}

static int report_unknown(void *context, const struct db_value *columns, struct error *err)
{
    names_no_version(err);
    conclude(context, columns[0].bytes, 0, err);
    return 0;
}

int filler_want(struct hsm *hsm, const char *path, const struct fs_marker *marker,
                struct error *err)
{
    return filler_want_in_turn(hsm, path, marker, (struct stub_turn){0}, err);
}

int filler_want_in_turn(struct hsm *hsm, const char *path, const struct fs_marker *marker,
                        struct stub_turn turn, struct error *err)
{
    hsm->mover.files_found++;
    hsm->mover.bytes_found += marker->size;
    const struct db_value *row = DB_ARGS(db_text(marker->version), db_int(turn.number),
                                         db_int(turn.series), db_text(""), db_text(path));
    return db_run(hsm->archive->index, "want", row, NULL, NULL, err) < 0 ? -1 : 0;
}

int filler_run(struct hsm *hsm, const struct guard *guard, struct restore *request,
               struct error *err)
{
    struct db *index = hsm->archive->index;
    int root = fs_root(hsm->fs);
    AUTO_FREE struct filler *filler = malloc(sizeof(*filler));
    if (!filler)
        return error_memory(err);
    *filler = (struct filler){hsm, guard, request, .stubs_lock = -1};
    struct fetch fetch = {.hsm = hsm,
                          .query = "versions_to_restore",
                          .threads = mover_threads(&hsm->mover, root, root),
                          .take = take_file,
                          .context = filler};
    bool has_failed =
        (fs_lustre(hsm->fs) && summon_wanted(hsm, request, err) < 0) ||
        rows_each(index, "wanted_but_unknown", NULL, report_unknown, filler, err) < 0 ||
        fetch_all(&fetch, err) < 0;
    flush(filler);
    close_fd(&filler->stubs_lock);
    int forgotten = db_script(index, "want_nothing", has_failed ? &(struct error){0} : err);
    return has_failed ? -1 : forgotten;
}
