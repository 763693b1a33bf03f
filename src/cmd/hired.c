#include "cmd/hired.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/process.h"

enum { GRACE_MS = 3000 };

struct hired {
    struct crew *crew;
    const struct cli *cli;
    struct strings words;
    struct pool *thread;
    _Atomic int64_t cancel_at;
    atomic_bool is_gone;
    struct error why; /* once it is */
};

static bool is_needed(void *context)
{
    return clock_steady_ms() < ((struct hired *)context)->cancel_at;
}

static void follow(void *task)
{
    struct hired *hired = task;
    if (crew_run(hired->crew, hired->cli, hired->words.items, &hired->why) == 0)
        error_fill(&hired->why, EIO, "the Slurm job ended early; " CREW_RUN_AGAIN);
    hired->is_gone = true;
}

struct hired *hired_start(struct crew *crew, const struct cli *cli, const struct config *config,
                          int64_t ticket, struct error *err)
{
    AUTO(hired) hired = malloc(sizeof(*hired));
    if (!hired) {
        error_memory(err);
        return NULL;
    }
    *hired = (struct hired){crew, cli, .thread = pool_create(1, err), .cancel_at = INT64_MAX};
    AUTO_FREE char *daemon = process_find_own("millraced", MILLRACE_SBINDIR, err);
    AUTO_FREE char *file = path_from_here(config->file, err);
    if (!hired->thread || !daemon || !file || strings_add(&hired->words, daemon, err) < 0 ||
        strings_addf(&hired->words, err, "--config=%s", file) < 0 ||
        strings_addf(&hired->words, err, "--ticket=%lld", (long long)ticket) < 0 ||
        strings_add(&hired->words, "mover", err) < 0)
        return NULL;
    crew->bears_losses = true;
    crew->is_needed = is_needed;
    crew->context = hired;
    pool_submit(hired->thread, follow, hired);
    return TAKE(hired);
}

int hired_check(const struct hired *hired, struct error *err)
{
    return hired->is_gone ? error_set(err, hired->why.code, "%s", hired->why.text) : 0;
}

void hired_dismiss(struct hired *hired)
{
    hired->cancel_at = clock_steady_ms() + GRACE_MS;
    cleanup_pool(&hired->thread);
    strings_free(&hired->words);
    free(hired);
}
