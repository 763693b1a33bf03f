#include "cache/gateway.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "cache/dataset.h"
#include "cache/finish.h"
#include "cache/history.h"
#include "cache/index.h"
#include "cache/logs.h"
#include "cache/mirror.h"
#include "cache/supply.h"
#include "move/stream.h"

enum { LOCK_WAIT_MS = 30000, FOR_EVER_MS = INT32_MAX };

static int answer(const struct parley *parley, json_t *reply, struct error *err)
{
    int result = line_send(parley->line, reply, err);
    json_decref(reply);
    return result;
}

/* A connection that was lost may still hold the twin for a moment. */
static struct job *open_twin(const struct parley *parley, enum job_access access, struct error *err)
{
    const char *key = json_text_at(parley->request, "key");
    int64_t give_up = clock_steady_ms() + LOCK_WAIT_MS;
    for (int64_t pause = 5;; clock_back_off(&pause, 500)) {
        AUTO(job) job = job_open(parley->shepherd->cache, key, access, err);
        if (job && job->purpose == JOB_RELAYS && job->state == JOB_RUNNING)
            return TAKE(job);
        if (job || err->code == ENOENT)
            error_set(err, ENOENT, "it no longer has job %s", key);
        if (err->code != EWOULDBLOCK || clock_steady_ms() > give_up)
            return NULL;
    }
}

static const struct job_path *find_path(const struct parley *parley, const struct job *job,
                                        struct error *err)
{
    size_t i = (size_t)json_int_at(parley->request, "path");
    if (i < job->path_count && job->paths[i].placement == PLACED_LOCAL)
        return &job->paths[i];
    error_set(err, EINVAL, "job %s has no such path", job->key);
    return NULL;
}

static struct tree *load_tree(const struct parley *parley, const struct job *job, struct error *err)
{
    const struct cache *cache = parley->shepherd->cache;
    const struct job_path *path = job ? find_path(parley, job, err) : NULL;
    return path ? tree_load(cache->trees, cache->jobs, path->tree, err) : NULL;
}

static int await(const struct parley *parley, enum goal goal, struct error *err)
{
    struct wait wait = {goal, FOR_EVER_MS, STDERR_FILENO, parley->patience.holds,
                        parley->patience.context};
    int reached =
        shepherd_await(parley->shepherd, json_text_at(parley->request, "key"), &wait, err);
    return reached == 0 ? error_set(err, ECONNRESET, "its daemon is stopping") : reached;
}

static int require_gateway(const struct parley *parley, struct error *err)
{
    return parley->shepherd->config->gateway.host
               ? 0
               : error_set(err, EACCES, "its configuration has no block 'gateway'");
}

int gateway_open(const struct parley *parley, struct error *err)
{
    AUTO_STRINGS warnings = {0};
    AUTO(job) order = require_gateway(parley, err) < 0
                          ? NULL
                          : job_from_order(json_object_get(parley->request, "job"), err);
    if (!order)
        return -1;
    /* Nothing writes to a prefetch's copies, so its twin must not wait for a node that is gone. */
    for (size_t i = 0; i < order->path_count; i++)
        order->paths[i].written_back = order->purpose != JOB_RUNS;
    order->purpose = JOB_RELAYS;
    order->is_slurm = true;
    if (job_create(parley->shepherd->cache, order, err) < 0 && err->code != EEXIST)
        return -1;
    close_fd(&order->lock);
    AUTO(job) job = await(parley, GOAL_STAGED, err) < 0 ? NULL : open_twin(parley, JOB_READ, err);
    AUTO(user) user = job ? user_lookup((uid_t)job->uid, (gid_t)job->gid, err) : NULL;
    AUTO_FREE char *credentials = user ? dataset_credentials(user, err) : NULL;
    if (!credentials || job_read_warnings(job, &warnings, err) < 0)
        return -1;
    return answer(parley,
                  json_pack("{so so ss}", "job", job_to_record(job), "warnings",
                            json_strings(&warnings), "credentials", credentials),
                  err);
}

int gateway_list(const struct parley *parley, struct error *err)
{
    AUTO(job) job = open_twin(parley, JOB_READ, err);
    AUTO(tree) tree = load_tree(parley, job, err);
    AUTO(db) index = tree ? index_open_tree(tree, err) : NULL;
    AUTO(listing) listing = index ? listing_create(-1, err) : NULL;
    if (!listing || index_list(index, listing, err) < 0 ||
        answer(parley, json_pack("{ss}", "digest", listing_totals(listing).digest), err) < 0)
        return -1;
    return stream_send_listing(parley->line, listing, err);
}

int gateway_pull(const struct parley *parley, struct error *err)
{
    AUTO(job) job = open_twin(parley, JOB_READ, err);
    struct tree *tree = load_tree(parley, job, err);
    return tree ? supply_tree(tree, true, parley->line, err) : -1;
}

/* Nothing else would evict idle data for output that does not fit beside it. */
static void make_room(const struct cache *cache, struct tree *tree, int64_t bytes)
{
    struct error ignored;
    if (bytes <= tree->charge)
        return;
    tree->bytes = tree->charge = bytes;
    tree_save(tree, FILE_DURABLE, &ignored);
    cache_trim(cache, &ignored);
}

int gateway_push(const struct parley *parley, struct error *err)
{
    AUTO(job) job = open_twin(parley, JOB_OWN, err);
    AUTO(tree) tree = load_tree(parley, job, err);
    if (!tree)
        return -1;
    if (tree->kind != TREE_WORKING || file_exists(job->dir, JOB_FLAG_ENDED))
        return error_set(err, EINVAL, "job %s takes no changes there", job->key);
    make_room(parley->shepherd->cache, tree, json_int_at(parley->request, "bytes"));
    if (answer(parley, json_object(), err) < 0)
        return -1;
    return mirror_apply(tree, json_is_true(json_object_get(parley->request, "in_order")),
                        parley->line, err);
}

int gateway_unpin(const struct parley *parley, struct error *err)
{
    const struct cache *cache = parley->shepherd->cache;
    AUTO(job) job = open_twin(parley, JOB_READ, err);
    if (!job || (!job_has_output(job) && file_touch(job->dir, JOB_FLAG_ENDED, err) < 0))
        return -1;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *path = &job->paths[i];
        AUTO(tree) tree = path->tree ? tree_load(cache->trees, cache->jobs, path->tree, err) : NULL;
        if (tree && tree->kind == TREE_SEALED)
            tree_unpin(tree, job->key);
    }
    return answer(parley, json_object(), err);
}

int gateway_sync(const struct parley *parley, struct error *err)
{
    const struct shepherd *shepherd = parley->shepherd;
    AUTO(job) job = open_twin(parley, JOB_OWN, err);
    AUTO(actor) actor = job ? shepherd_start_actor(shepherd, job, err) : NULL;
    struct finish finish = {shepherd->cache, actor, (int)shepherd->config->cache.threads, NULL};
    if (!actor)
        return -1;
    job->is_abandoned = json_is_true(json_object_get(parley->request, "yields"));
    json_t *report = finish_sync(&finish, job, err) < 0 ? NULL : job_report(job, err);
    return report ? answer(parley, report, err) : -1;
}

static int flag_as_ended(const struct parley *parley, const struct job *job, struct error *err)
{
    bool yields = json_is_true(json_object_get(parley->request, "yields"));
    if (job->purpose != JOB_RELAYS)
        return error_set(err, EINVAL, "job %s is not relayed", job->key);
    if ((yields && file_touch(job->dir, JOB_FLAG_LATE, err) < 0) ||
        file_touch(job->dir, job->state == JOB_STUCK ? JOB_FLAG_RETRY : JOB_FLAG_ENDED, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    io_sync(job->dir);
    return 0;
}

int gateway_end(const struct parley *parley, struct error *err)
{
    const struct cache *cache = parley->shepherd->cache;
    const char *key = json_text_at(parley->request, "key");
    AUTO(job) job = job_open(cache, key, JOB_READ, err);
    if (job && (flag_as_ended(parley, job, err) < 0 || await(parley, GOAL_TRIED, err) < 0))
        return -1;
    json_t *report = history_report(cache, key, err);
    if (!report && err->code == ENOENT)
        return error_set(err, ENOENT, "it no longer has job %s", key);
    return report ? answer(parley, report, err) : -1;
}

static struct actor *start_actor(const struct parley *parley, struct error *err)
{
    return require_gateway(parley, err) < 0
               ? NULL
               : actor_start(parley->shepherd->worker, (uid_t)json_int_at(parley->request, "uid"),
                             (gid_t)json_int_at(parley->request, "gid"), err);
}

int gateway_check(const struct parley *parley, struct error *err)
{
    AUTO_FREE char *file = json_to_bytes(json_object_get(parley->request, "file"), err);
    AUTO(actor) actor = file ? start_actor(parley, err) : NULL;
    return !actor || logs_check(actor, file, err) < 0 ? -1 : answer(parley, json_object(), err);
}

int gateway_append(const struct parley *parley, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_FREE char *file = json_to_bytes(json_object_get(parley->request, "file"), err);
    if (!file || line_read_block(parley->line, &text, err) < 0)
        return -1;
    mode_t mode = (mode_t)(json_int_at(parley->request, "mode") & 0666) | S_IRUSR | S_IWUSR;
    AUTO(actor) actor = start_actor(parley, err);
    if (!actor || logs_append(actor, file, &text, mode, err) < 0)
        return -1;
    return answer(parley, json_object(), err);
}
