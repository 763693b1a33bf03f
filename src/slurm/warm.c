#include "slurm/warm.h"

#include <string.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/token.h"
#include "slurm/dispatch.h"
#include "slurm/hostlist.h"
#include "slurm/summary.h"

static json_t *make_order(const json_t *request, size_t node_count, struct error *err)
{
    AUTO_STRINGS paths = {0};
    AUTO(job) job = job_new(err);
    if (!job || json_to_strings(json_object_get(request, "paths"), &paths, err) < 0 ||
        !(job->key = text_format(err, "warm-%s", token_random().text)) ||
        !(job->id = text_format(err, "%.13s", job->key)))
        return NULL;
    if (!json_is_integer(json_object_get(request, "uid")) ||
        !json_is_integer(json_object_get(request, "gid"))) {
        error_set(err, EINVAL, "the request needs a uid and a gid");
        return NULL;
    }
    job->purpose = JOB_WARMS;
    job->uid = json_int_at(request, "uid");
    job->gid = json_int_at(request, "gid");
    job->bandwidth = json_int_at(request, "bandwidth");
    job->node_count = (int64_t)node_count;
    for (size_t i = 0; i < paths.count; i++)
        if (job_add_path(job, &(struct request){.path = paths.items[i], .mode = STAGE_RO}, err) < 0)
            return NULL;
    json_t *order = job_to_order(job);
    if (json_object_set_new(order, "name", json_string("warm")) < 0)
        error_memory(err);
    return order;
}

static int add_posts(const struct site *site, const char *node_list, struct run_record *run,
                     struct error *err)
{
    AUTO_STRINGS wanted = {0};
    AUTO_STRINGS found = {0};
    if (hostlist_expand(node_list, &wanted, err) < 0 ||
        site_add_posts(site, node_list, run, err) < 0)
        return -1;
    for (size_t i = 0; i < run->post_count; i++)
        if (strings_add(&found, run->posts[i].name, err) < 0)
            return -1;
    strings_sort(&found);
    for (size_t i = 0; i < wanted.count; i++)
        if (!strings_contain_sorted(&found, wanted.items[i]))
            return error_set(err, EINVAL, "Slurm shows no node %s", wanted.items[i]);
    return 0;
}

static void release(void *context, size_t i)
{
    const struct muster *muster = context;
    struct error ignored;
    if (muster->run->posts[i].is_open)
        dispatch_release(muster->config, &muster->run->posts[i], run_record_key(muster->run),
                         &ignored);
}

json_t *warm_nodes(const struct site *site, struct holdings *holdings, const json_t *request,
                   const struct patience *patience, struct error *err)
{
    AUTO_RUN_RECORD run = {.queued_at = clock_wall_ms()};
    struct muster muster = {.config = site->config,
                            .holdings = holdings,
                            .run = &run,
                            .patience = patience,
                            .began_at = clock_steady_ms(),
                            .deadline = INT64_MAX};
    if (add_posts(site, json_text_at(request, "nodes"), &run, err) < 0 ||
        !(run.order = make_order(request, run.post_count, err)))
        return NULL;
    muster_stage(&muster);
    json_t *report = summary_report(&run, err);
    pool_for(run.post_count, DISPATCH_THREADS, release, &muster);
    return report;
}
