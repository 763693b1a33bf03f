#include "slurm/inputs.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/pattern.h"
#include "fs/release.h"
#include "hsm/claims.h"
#include "queue/reach.h"
#include "slurm/lookout.h"
#include "slurm/order_paths.h"

enum { LOCATE_MS = 300000 };

static int add_located(const char *root, const char *path, struct strings *paths, struct error *err)
{
    AUTO_FREE char *inside = NULL;
    AUTO_FREE char *end = fs_follow_to_stub(path, err);
    if (!end || faccessat(AT_FDCWD, end, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return end ? 0 : -1;
    if (claims_locate(root, end, false, &inside, err) < 0)
        return -1;
    return inside ? strings_add(paths, inside, err) : 0;
}

/* A pattern with too many matches is read from the shared file system, and stands for its whole
 * directory. */
static int locate(const char *root, const struct request *request, struct strings *paths,
                  struct error *err)
{
    AUTO_STRINGS bases = {0};
    AUTO_STRINGS matches = {0};
    AUTO_FREE char *base = path_without_pattern(request->path, err);
    const char *pattern = base ? request->path + strlen(base) : NULL;
    if (!base || add_located(root, base, &bases, err) < 0)
        return -1;
    if (bases.count == 0 || !*pattern || pattern_takes_all(pattern, request->recursive))
        return bases.count == 0 ? 0 : strings_add(paths, bases.items[0], err);
    AUTO_FD int dir = open(base, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unsigned flags = PATTERN_STUBS | (request->recursive ? PATTERN_RECURSIVE : 0);
    if (dir < 0 || pattern_expand(dir, pattern, flags, &matches, err) < 0)
        return dir < 0 || err->code == ENOENT ? 0 : strings_add(paths, bases.items[0], err);
    for (size_t i = 0; i < matches.count; i++) {
        AUTO_FREE char *match = path_join(base, matches.items[i], err);
        if (!match || add_located(root, match, paths, err) < 0)
            return -1;
    }
    return 0;
}

/* The request is the tree's root, a NUL, and a struct request. The reply is an array of paths. */
static int run_locate(struct actor_call *call, struct error *err)
{
    AUTO_STRINGS paths = {0};
    struct request request = {0};
    const char *root = buffer_text(&call->request);
    json_auto_t *asked =
        strlen(root) < call->request.length ? json_loads(root + strlen(root) + 1, 0, NULL) : NULL;
    int result = asked ? fields_from_json(job_request_fields, asked, &request, err) : -1;
    AUTO_FREE char *path = request.path;
    if (result < 0 || !path)
        return error_set(err, EINVAL, "a request is malformed");
    if (locate(root, &request, &paths, err) < 0)
        return -1;
    json_auto_t *reply = json_strings(&paths);
    json_append(&call->reply, reply);
    return buffer_check(&call->reply, err);
}

const struct actor_op inputs_op = {"locate inputs", run_locate};

static int ask_each(struct actor *actor, const char *root, const struct job *job,
                    bool (*is_chosen)(const struct request *), struct strings *paths,
                    struct error *err)
{
    json_auto_t *all = json_array();
    for (size_t i = 0; i < job->path_count; i++) {
        AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
        if (!is_chosen(&job->paths[i].request))
            continue;
        buffer_add(&call.request, root, strlen(root) + 1);
        fields_append(&call.request, job_request_fields, &job->paths[i].request);
        json_auto_t *reply =
            actor_call(actor, &inputs_op, &call, err) < 0 ? NULL : json_parse(&call.reply, err);
        if (!reply || json_array_extend(all, reply) < 0)
            return reply ? error_memory(err) : -1;
    }
    return json_to_strings(all, paths, err);
}

int inputs_locate(const struct config *config, const struct job *job,
                  bool (*is_chosen)(const struct request *), struct strings *paths,
                  struct error *err)
{
    bool is_needed = false;
    for (size_t i = 0; i < job->path_count; i++)
        is_needed = is_needed || is_chosen(&job->paths[i].request);
    if (!is_needed)
        return 0;
    AUTO(actor) actor = reach_actor((uid_t)job->uid, (gid_t)job->gid, err);
    if (!actor)
        return -1;
    /* A mount may hang. */
    actor_limit(actor, LOCATE_MS);
    int result = ask_each(actor, config->filesystem.path, job, is_chosen, paths, err);
    strings_sort(paths);
    return result < 0 && err->code == ETIMEDOUT
               ? error_set(err, ETIMEDOUT, "its paths could not be looked at in %s",
                           units_duration(LOCATE_MS).text)
               : result;
}

void inputs_note_use(const struct config *config, const struct run_record *run)
{
    AUTO_LOOKOUT lookout = {.config = config};
    const json_t *paths = json_object_get(run->order, "paths");
    lookout_begin(&lookout, json_text_at(run->order, "id"));
    for (size_t i = 0; i < json_array_size(paths); i++) {
        struct error err;
        bool is_used = false;
        for (size_t j = 0; !is_used && j < run->post_count; j++) {
            const json_t *seen = json_array_get(json_object_get(run->posts[j].report, "paths"), i);
            is_used = order_path_is_local(seen) && !order_path_is(seen, STAGE_OUT) &&
                      json_int_at(seen, "files") > 0;
        }
        AUTO_FREE char *path =
            is_used ? json_to_bytes(json_object_get(json_array_get(paths, i), "path"), &err) : NULL;
        if (is_used && (!path || lookout_note_use(&lookout, path, &err) < 0))
            log_line("job %s: %s", json_text_at(run->order, "id"), err.text);
    }
}
