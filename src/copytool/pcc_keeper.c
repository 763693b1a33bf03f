#include "copytool/pcc_keeper.h"

#include <string.h>
#include <sys/file.h>

#include "base/host.h"
#include "base/log.h"
#include "base/pool.h"
#include "cache/loan.h"
#include "copytool/copytool.h"
#include "copytool/plain.h"
#include "fs/lustre/archive_ids.h"
#include "fs/lustre/pcc.h"
#include "fs/lustre/pcc_loan.h"

struct pcc_keeper {
    const struct config *config;
    int lock;
    atomic_bool is_stopping;
    struct copytool *copytool;
    pthread_mutex_t finding;
    struct pcc_backend backend;
};

bool pcc_keeper_is_needed(const struct cache *cache)
{
    AUTO_TREES trees = {0};
    if (cache->config->pcc.native_rw && cache->config->pcc.rwid)
        return true;
    cache_list(cache, NULL, &trees, &(struct error){0});
    for (size_t i = 0; i < trees.count; i++)
        if (trees.items[i]->kind == TREE_LENT)
            return true;
    return false;
}

/* Lustre may be mounted, and given the directory, after the daemon has started. */
static const char *find_directory(struct pcc_keeper *keeper, const struct lustre *lustre,
                                  struct error *err)
{
    const struct config *config = keeper->config;
    HOLD(&keeper->finding);
    if (!config->pcc.directory && !keeper->backend.directory)
        pcc_find_backend(lustre, PCC_READ_WRITE, config->pcc.rwid, NULL, &keeper->backend, err);
    return config->pcc.directory ? config->pcc.directory : keeper->backend.directory;
}

/* Lustre asks any one of the nodes that share an id. An old read-only copy here has the same name
 * as the writable one there, and would take the place of the job's writes. */
static int require_lent_here(struct lustre_action *action, struct error *err)
{
    struct pcc_loan loan;
    if (action->verb != LUSTRE_RESTORE)
        return 0;
    int place = lustre_action_place(action, err);
    int is_lent = place < 0 ? -1 : pcc_loan_read(place, &loan, err);
    if (is_lent <= 0 || loan.rwid != action->archive_id || strcmp(loan.host, host_own().name) == 0)
        return is_lent < 0 ? -1 : 0;
    return error_set(
        err, EXDEV,
        "it is attached on %s, which has rwid %u too; give each node's PCC an id of its own",
        loan.host, loan.rwid);
}

static void serve(void *context, const struct lustre *lustre, struct lustre_action *action)
{
    struct pcc_keeper *keeper = context;
    struct error err;
    struct fid_text fid = lustre_fid_show(action->fid);
    struct plain_archive cache = {find_directory(keeper, lustre, &err),
                                  .stop = &keeper->is_stopping, .is_cache = true};
    bool is_refused = !cache.root || require_lent_here(action, &err) < 0;
    if (is_refused)
        lustre_action_end(action, ENODEV, false, &(struct error){0});
    if (is_refused || plain_serve(&cache, lustre, action, &err) < 0)
        log_line("PCC: %s: %s", fid.text, err.text);
}

/* With the same id, Lustre would ask the one for what only the other has. */
static int check(const struct config *config, struct error *err)
{
    if (!config->filesystem.path || !config->pcc.rwid || config->pcc.rwid > INT32_MAX)
        return error_set(err, EINVAL,
                         "files that are attached rw need filesystem { path }, and "
                         "an rwid for this node");
    if (archive_id_is_taken(config, config->pcc.rwid))
        return error_set(err, EINVAL,
                         "rwid %lld is also an archive's id; give each node's PCC an id of its own",
                         (long long)config->pcc.rwid);
    return 0;
}

struct pcc_keeper *pcc_keeper_start(const struct cache *cache, struct error *err)
{
    const struct config *config = cache->config;
    AUTO(pcc_keeper) keeper = malloc(sizeof(*keeper));
    if (!keeper) {
        error_memory(err);
        return NULL;
    }
    *keeper = (struct pcc_keeper){config, -1, .finding = PTHREAD_MUTEX_INITIALIZER};
    struct copytool_plan plan = {
        config->filesystem.path, (int[]){(int)config->pcc.rwid}, 1, .serve = serve,
        .context = keeper,       .stop = &keeper->is_stopping};
    if (check(config, err) < 0 ||
        (keeper->lock = file_lock(cache->root, LOAN_COPYTOOL_LOCK, LOCK_EX, err)) < 0)
        return NULL;
    return (keeper->copytool = copytool_start(&plan, err)) ? TAKE(keeper) : NULL;
}

void pcc_keeper_stop(struct pcc_keeper *keeper)
{
    close_fd(&keeper->lock);
    cleanup_copytool(&keeper->copytool);
    pcc_backend_free(&keeper->backend);
    free(keeper);
}
