#include "copytool/packs_batch.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "fs/fs.h"

enum { LONGEST_PAUSE_MS = 500 };

struct failure {
    char *path;
    struct error why;
};

static void failure_free(void *item)
{
    struct failure *failure = item;
    free(failure->path);
    free(failure);
}

struct ticket batch_wish(enum ticket_verb verb, int64_t archive_id)
{
    return (struct ticket){verb, URGENCY_ARCHIVE, .archive_id = archive_id,
                           .label = strdup("Lustre")};
}

static void note_progress(void *context, const struct ticket *ticket)
{
    struct batch *batch = context;
    batch->bytes_moved = ticket->bytes_moved + ticket->bytes_running;
}

static void note_failure(void *context, const char *path, const struct error *why)
{
    struct batch *batch = context;
    struct failure *failure = map_find(&batch->failures, path) ? NULL : malloc(sizeof(*failure));
    if (!failure)
        return;
    *failure = (struct failure){strdup(path), *why};
    if (!failure->path || map_add(&batch->failures, failure, &batch->problem) < 0)
        failure_free(failure);
}

static bool gives_up(const void *context)
{
    return ((const struct batch *)context)->is_unwanted;
}

static int submit(struct batch *batch, struct error *err)
{
    for (int64_t pause = 100, tries = 0; !batch->is_unwanted; tries++) {
        int64_t id = ask_submit(batch->config, &batch->wish, err);
        if (id > 0) {
            batch->id = id;
            return 0;
        }
        if (err->code != ENOENT && err->code != E2BIG && !client_may_retry(err))
            return -1;
        if (tries == 0)
            log_line("Lustre's requests to %s wait: %s", ticket_verbs[batch->wish.verb], err->text);
        clock_back_off(&pause, LONGEST_PAUSE_MS);
    }
    return error_set(err, ECANCELED, "it was stopped");
}

static int see_through(struct batch *batch, struct error *err)
{
    const struct watch watch = {note_progress, note_failure, gives_up, batch, log_reporter};
    AUTO_TICKET ticket = {0};
    AUTO(fs) fs = batch->scout ? fs_open(batch->config->filesystem.path, err) : NULL;
    if (fs)
        scout_extend(batch->scout, fs_root(fs), &batch->wish.paths);
    if (submit(batch, err) < 0 || ask_await(batch->config, batch->id, &watch, &ticket, err) < 0)
        return -1;
    if (ticket.state == TICKET_CANCELLED)
        return error_set(err, EINTR, "its ticket %lld was cancelled", (long long)ticket.id);
    return ticket.problem ? error_set(err, EIO, "%s", ticket.problem) : 0;
}

static void *run(void *context)
{
    struct batch *batch = context;
    struct error err;
    if (see_through(batch, &err) < 0)
        batch->problem = err;
    batch->is_over = true;
    batch->wake(batch->context);
    return NULL;
}

int batch_start(struct batch *batch, struct error *err)
{
    if ((errno = pthread_create(&batch->thread, NULL, run, batch)) != 0)
        return error_sys(err, "cannot start a thread");
    batch->is_started = true;
    return 0;
}

int batch_check(const struct batch *batch, const char *path, struct error *err)
{
    const struct failure *failure = map_find(&batch->failures, path);
    *err = failure ? failure->why : batch->problem;
    return err->code != 0 ? -1 : 0;
}

void batch_destroy(struct batch *batch)
{
    batch->is_unwanted = true;
    if (batch->is_started)
        pthread_join(batch->thread, NULL);
    map_clear(&batch->failures, failure_free);
    ticket_free(&batch->wish);
    free(batch);
}
