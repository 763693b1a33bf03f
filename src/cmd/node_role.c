#include "cmd/node_role.h"

#include <sys/stat.h>

#include "api/reporter.h"
#include "api/routes.h"
#include "base/chores.h"
#include "base/host.h"
#include "base/log.h"
#include "base/process.h"
#include "cmd/serve.h"
#include "copytool/pcc_keeper.h"
#include "slurm/lfsccm.h"

enum { TEND_MS = 1000 };

struct node_role {
    struct cache *cache;
    char *worker;
    struct shepherd shepherd;
    struct host own_name;
    struct server *server;
    struct pcc_keeper *keeper;
    struct node_reporter reporter;
    struct chores chores;
};

static int64_t tend_jobs(void *shepherd)
{
    node_tend_jobs(shepherd);
    return TEND_MS;
}

static int64_t sample(void *sampler)
{
    return sampler_work(sampler);
}

static int find_worker(struct node_role *role, struct error *err)
{
    struct stat worker;
    if (!(role->worker = process_find_own("millrace-worker", MILLRACE_LIBDIR, err)))
        return -1;
    if (stat(role->worker, &worker) < 0)
        return error_sys(err, "%s", role->worker);
    if (worker.st_uid != 0 || (worker.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, EPERM, "others than root can change %s", role->worker);
    return 0;
}

static int start_reporting(struct node_role *role, const struct config *config, struct error *err)
{
    struct sampler *sampler = sampler_create(config->gpu.interval, err);
    role->reporter = (struct node_reporter){role->cache, sampler, role->own_name.name,
                                            .is_stopping = &role->chores.is_stopping};
    if (!sampler || (config->gpu.sample && chores_add(&role->chores, sample, sampler, err) < 0))
        return -1;
    return chores_add(&role->chores, node_reporter_work, &role->reporter, err);
}

static int start(struct node_role *role, struct config *config, const char *listen,
                 struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, EPERM, "the node role needs root; without it, use millrace run");
    if (find_worker(role, err) < 0 || !(role->cache = cache_open(config, err)))
        return -1;
    if (lfsccm_complete(config, err) < 0)
        log_line("%s", err->text);
    role->own_name = host_short();
    role->shepherd = (struct shepherd){config, role->cache, role->worker};
    struct server_options options = {.address = listen ? listen : config->node.listen,
                                     .port = (int)config->node.port,
                                     .audience = role->own_name.name,
                                     .routes = node_routes,
                                     .context = &role->shepherd};
    if (!(role->server = serve(config, options, err)))
        return -1;
    if (pcc_keeper_is_needed(role->cache) && !(role->keeper = pcc_keeper_start(role->cache, err)))
        return -1;
    if (chores_add(&role->chores, tend_jobs, &role->shepherd, err) < 0)
        return -1;
    return start_reporting(role, config, err);
}

struct node_role *node_role_start(struct config *config, const char *listen, struct error *err)
{
    struct node_role *role = calloc(1, sizeof(*role));
    if (!role) {
        error_memory(err);
        return NULL;
    }
    if (start(role, config, listen, err) == 0)
        return role;
    if (node_role_stop(role, TEND_MS))
        node_role_close(role);
    return NULL;
}

bool node_role_stop(struct node_role *role, int64_t patience_ms)
{
    role->chores.is_stopping = true;
    cleanup_server(&role->server);
    return chores_stop(&role->chores, patience_ms);
}

void node_role_close(struct node_role *role)
{
    cleanup_sampler(&role->reporter.sampler);
    cleanup_pcc_keeper(&role->keeper);
    cleanup_cache(&role->cache);
    free(role->worker);
    free(role);
}
