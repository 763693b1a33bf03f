#include "copytool/packs.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/chores.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "copytool/copytool.h"
#include "copytool/legacy.h"
#include "copytool/packs_petitions.h"
#include "copytool/packs_restores.h"
#include "hsm/hsm.h"

enum { RETRY_MS = 1000, TEND_MS = 100, LEAST_THREADS = 8, MOST_THREADS = 64 };

struct packs_copytool {
    const struct config *config;
    struct chores chores;
    struct error complaint;
};

/* What there is while this process is the host's copytool. */
struct duty {
    struct legacy *legacy;
    struct restores *restores;
    struct petitions *petitions;
    struct copytool *copytool;
    atomic_bool is_ending;
};

bool packs_copytool_applies(const struct config *config)
{
    return ((config->lustre.hsm && config->archives) || config->lustre.posix_archives) &&
           !config->lustre.observe_only && config->filesystem.path;
}

static void serve(void *context, const struct lustre *lustre, struct lustre_action *action)
{
    const struct duty *duty = context;
    if (legacy_serve(duty->legacy, lustre, action))
        return;
    if (action->verb == LUSTRE_RESTORE)
        restores_serve(duty->restores, lustre, action);
    else if (action->verb == LUSTRE_CANCEL)
        lustre_action_end(action, 0, false, &(struct error){0});
    else
        petitions_serve(duty->petitions, lustre, action);
}

static void leave(void *context)
{
    struct duty *duty = context;
    if (duty->petitions)
        petitions_destroy(TAKE(duty->petitions));
}

static void duty_end(struct duty *duty)
{
    cleanup_copytool(&duty->copytool);
    leave(duty);
    cleanup_restores(&duty->restores);
    cleanup_legacy(&duty->legacy);
}

static int duty_begin(struct duty *duty, const struct config *config, struct error *err)
{
    int threads = (int)MIN(MAX(config->lustre.max_requests, LEAST_THREADS), MOST_THREADS);
    AUTO_BUFFER ids = {0};
    if (!(duty->legacy = legacy_open(config, &duty->is_ending, err)))
        return -1;
    legacy_add_ids(duty->legacy, &ids);
    for (const struct archive_config *at = config->archives; at && config->lustre.hsm;
         at = at->next)
        buffer_add(&ids, &(int){(int)at->id}, sizeof(int));
    if (buffer_check(&ids, err) < 0 ||
        !(duty->restores = restores_create(config, &duty->is_ending, err)) ||
        !(duty->petitions = petitions_create(config, threads, err)))
        return -1;
    const struct copytool_plan plan = {.path = config->filesystem.path,
                                       .archive_ids = (const int *)(void *)ids.data,
                                       .id_count = ids.length / sizeof(int),
                                       .threads = threads,
                                       .serve = serve,
                                       .leave = leave,
                                       .context = duty,
                                       .stop = &duty->is_ending};
    return (duty->copytool = copytool_start(&plan, err)) ? 0 : -1;
}

/* A client hands each action to every process that has registered on its mount. */
static int take_turn(const struct config *config, struct error *err)
{
    AUTO_FREE char *path = text_format(err, "%s" HSM_DIR_ENDING, config->catalog.file);
    AUTO_FD int dir = path ? dir_open_private(path, err) : -1;
    return dir < 0 ? -1 : file_lock(dir, "copytool.lock", LOCK_EX | LOCK_NB, err);
}

/* The duty ends here too, where the wait for that has a limit. */
static int64_t work(void *context)
{
    struct packs_copytool *packs = context;
    struct error err;
    AUTO_FD int turn = take_turn(packs->config, &err);
    __attribute__((cleanup(duty_end))) struct duty duty = {0};
    if (turn < 0 || duty_begin(&duty, packs->config, &err) < 0) {
        if (err.code != EWOULDBLOCK && strcmp(err.text, packs->complaint.text) != 0)
            log_line("cannot be Lustre's copytool: %s", err.text);
        packs->complaint = err;
        return RETRY_MS;
    }
    while (!packs->chores.is_stopping)
        clock_sleep_ms(TEND_MS);
    return 0;
}

struct packs_copytool *packs_copytool_start(const struct config *config, struct error *err)
{
    AUTO_FREE struct packs_copytool *packs = calloc(1, sizeof(*packs));
    if (!packs) {
        error_memory(err);
        return NULL;
    }
    if (geteuid() != 0) {
        error_set(
            err, EPERM,
            "with lustre { hsm } or posix_archives, millraced is a copytool, which needs root");
        return NULL;
    }
    AUTO(legacy) checked = legacy_open(config, NULL, err);
    if (!checked)
        return NULL;
    packs->config = config;
    return chores_add(&packs->chores, work, packs, err) < 0 ? NULL : TAKE(packs);
}

bool packs_copytool_stop(struct packs_copytool *packs, int64_t patience_ms)
{
    if (!chores_stop(&packs->chores, patience_ms))
        return false;
    free(packs);
    return true;
}
