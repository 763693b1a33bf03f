/* Staging through a gateway. */
#include "base/clock.h"
#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "base/token.h"
#include "cache/dataset.h"
#include "cache/logs.h"
#include "cache/relay.h"
#include "cache/skeleton.h"
#include "cache/traffic.h"
#include "move/stream.h"
#include "net/client.h"

struct fetch {
    const struct stage *stage;
    struct job *job;
    struct uplink uplink;
    json_t *opened; /* the gateway's answer */
};

static void fetch_free(struct fetch *fetch)
{
    uplink_close(&fetch->uplink);
    json_decref(fetch->opened);
}

/* The gateway's listing is of its own copy, which holds only what it found the user may read. */
static int take_listing(struct fetch *fetch, size_t i, struct error *err)
{
    struct job *job = fetch->job;
    struct job_part name = job_part("listing", i);
    json_auto_t *reply =
        uplink_call(&fetch->uplink, "list", json_pack("{si}", "path", (int)i), NULL, err);
    if (!reply ||
        text_replace(&job->paths[i].survey.digest, json_text_at(reply, "digest"), err) < 0)
        return -1;
    io_unlink(job->dir, name.name, 0);
    AUTO_FD int fd = io_create(job->dir, name.name, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write to the cache");
    if (stream_receive_listing(fetch->uplink.line, fd, err) < 0)
        return -1;
    close_fd(&fd);
    fd = openat(job->dir, name.name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "cannot open its listing") : take_fd(&fd);
}

static int take_path(struct fetch *fetch, size_t i, struct job_path *twin, struct error *err)
{
    struct job_path *path = &fetch->job->paths[i];
    survey_free(&path->survey);
    path->survey = twin->survey;
    twin->survey = (struct survey){0};
    path->request.mode = twin->request.mode;
    path->request.sync_every_ms = twin->request.sync_every_ms;
    if (twin->placement != PLACED_LOCAL) {
        path->placement = PLACED_SHARED;
        return 0;
    }
    AUTO_FD int listing = take_listing(fetch, i, err);
    json_auto_t *request =
        uplink_request(&fetch->uplink, "fetch", json_pack("{si}", "path", (int)i));
    struct dataset_gateway gateway = {fetch->uplink.line, request,
                                      json_text_at(fetch->opened, "credentials")};
    struct dataset_order order = {
        .job = fetch->job,
        .path = path,
        .kind = path->request.mode == STAGE_RO ? TREE_SEALED : TREE_WORKING,
        .listing = listing,
        .actor = fetch->stage->actor,
        .mover = fetch->stage->mover,
        .gateway = &gateway,
    };
    AUTO(tree) tree = listing < 0 ? NULL : dataset_stage(fetch->stage->cache, &order, err);
    if (tree && fetch->job->purpose == JOB_RUNS)
        skeleton_add(fetch->uplink.config, path->survey.root);
    return tree ? 0 : -1;
}

static struct job *open_twin(struct fetch *fetch, struct error *err)
{
    struct job *job = fetch->job;
    AUTO_STRINGS warnings = {0};
    json_t *order = job_to_order(job);
    json_object_set_new(order, "key", json_string(job->twin));
    json_object_set_new(order, "waited_ms", json_integer(clock_wall_ms() - job->created_at));
    const char *const own[] = {"error_file", "logs", "is_relayed", "wish"};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        json_object_del(order, own[i]);
    json_decref(fetch->opened);
    fetch->opened = uplink_call(&fetch->uplink, "open", json_pack("{so}", "job", order), NULL, err);
    AUTO(job) twin =
        fetch->opened ? job_from_record(json_object_get(fetch->opened, "job"), err) : NULL;
    if (!twin || json_to_strings(json_object_get(fetch->opened, "warnings"), &warnings, err) < 0 ||
        (twin->failure && text_replace(&job->failure, twin->failure, err) < 0))
        return NULL;
    for (size_t i = 0; i < warnings.count; i++)
        job_warn(job, "%s", warnings.items[i]);
    return TAKE(twin);
}

/* Fails if the line does. What has arrived by then is kept for the next attempt. */
static int attempt(struct fetch *fetch, struct error *err)
{
    struct job *job = fetch->job;
    int64_t start = clock_steady_ms();
    AUTO(job) twin = open_twin(fetch, err);
    if (!twin)
        return -1;
    for (size_t i = 0; i < job->path_count && i < twin->path_count && !job->failure; i++) {
        struct job_path *path = &job->paths[i];
        if (path->placement != PLACED_NOWHERE)
            continue;
        int result = take_path(fetch, i, &twin->paths[i], err);
        path->stage_ms += clock_steady_ms() - start;
        start = clock_steady_ms();
        if (result < 0) {
            uplink_close(&fetch->uplink);
            if (client_may_retry(err))
                return -1;
            stage_give_up_on_error(fetch->stage, job, path, err);
        }
    }
    return 0;
}

/* With this node's name in it, for an administrator who must tell a job's twins apart. */
static int name_twin(struct job *job, struct error *err)
{
    struct host node = host_short();
    job->twin = text_format(err, "%.130s-via-%.40s-%s", job->key,
                            job_key_is_valid(node.name) ? node.name : "node", token_random().text);
    return job->twin ? job_save(job, err) : -1;
}

int relay_stage(const struct stage *stage, struct job *job, struct error *err)
{
    const struct config *config = stage->cache->config;
    __attribute__((cleanup(fetch_free))) struct fetch fetch = {
        stage, job, {config, job, &stage->mover->cancelled, NULL}, NULL};
    if (!job->twin && name_twin(job, err) < 0)
        return -1;
    logs_prepare(&fetch.uplink, job);

    int64_t give_up = 0;
    int64_t moved = -1;
    for (int64_t pause = 100; attempt(&fetch, err) < 0; clock_back_off(&pause, 2000)) {
        if (moved != stage->mover->bytes_moved)
            give_up = clock_steady_ms() + config->slurm.node_wait;
        moved = stage->mover->bytes_moved;
        if (client_may_retry(err) && clock_steady_ms() < give_up && !stage->mover->cancelled)
            continue;
        for (size_t i = 0; i < job->path_count; i++)
            if (job->paths[i].placement == PLACED_NOWHERE)
                stage_give_up_on_error(stage, job, &job->paths[i], err);
        break;
    }
    /* Once the twin has let go, a new shepherd could not fetch the paths again. */
    if (job_save(job, err) == 0)
        json_decref(uplink_call(&fetch.uplink, "unpin", NULL, NULL, err));
    job->staged_at = clock_wall_ms();
    traffic_count(stage->cache, job, TRAFFIC_STAGED);
    return 0;
}
