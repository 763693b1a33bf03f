#include "cache/enter.h"

#include <string.h>
#include <sys/mount.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/source.h"
#include "cache/view.h"

/* One bind mount. */
struct binding {
    size_t path;
    const char *member;
    char *target;
};

struct entrance {
    const struct job *job;
    struct actor *actor;
    /* For each path: what to bind from, and the shared directory as it was before any mount. */
    int sources[LIMIT_JOB_PATHS];
    int shared[LIMIT_JOB_PATHS];
    struct binding *bindings;
    size_t count;
};

static void entrance_free(struct entrance *entrance)
{
    for (size_t i = 0; i < LIMIT_JOB_PATHS; i++) {
        close_fd(&entrance->sources[i]);
        close_fd(&entrance->shared[i]);
    }
    for (size_t i = 0; i < entrance->count; i++)
        free(entrance->bindings[i].target);
    free(entrance->bindings);
}

static bool is_covered(const struct job *job, const char *target, size_t own)
{
    for (size_t i = 0; i < job->path_count; i++) {
        const struct job_path *other = &job->paths[i];
        if (i != own && job_path_has_view(other) && other->survey.members.count == 0 &&
            path_below(other->survey.root, target))
            return true;
    }
    return false;
}

static int add_binding(struct entrance *entrance, size_t i, const char *member, struct error *err)
{
    AUTO_FREE char *target = path_join(entrance->job->paths[i].survey.root, member, err);
    if (!target)
        return -1;
    /* A shared path needs a mount only to show through a staged directory that holds it. */
    if (entrance->sources[i] < 0 && !is_covered(entrance->job, target, i))
        return 0;
    struct binding *grown = reallocarray(entrance->bindings, entrance->count + 1, sizeof(*grown));
    if (!grown)
        return error_memory(err);
    entrance->bindings = grown;
    grown[entrance->count++] = (struct binding){i, member, TAKE(target)};
    return 0;
}

static int plan_path(const struct cache *cache, struct entrance *entrance, size_t i,
                     struct error *err)
{
    const struct job_path *path = &entrance->job->paths[i];
    const struct strings *members = &path->survey.members;
    bool is_local = job_path_has_view(path);
    if (!path->survey.root)
        return 0;
    if ((entrance->shared[i] = survey_open_root(entrance->actor, &path->survey, err)) < 0)
        return is_local ? -1 : 0;
    int result =
        is_local && (entrance->sources[i] = view_open(cache, entrance->job, i, err)) < 0 ? -1 : 0;
    for (size_t j = 0; j < members->count || j == 0; j++)
        if (add_binding(entrance, i, members->count ? members->items[j] : "", err) < 0)
            return -1;
    return result;
}

/* Parents first; on one target, the last mount wins, so shared ones go last. */
static int compare_bindings(const void *a, const void *b, void *context)
{
    const struct entrance *entrance = context;
    const struct binding *first = a;
    const struct binding *second = b;
    int order = strcmp(first->target, second->target);
    return order ? order
                 : (entrance->sources[first->path] < 0) - (entrance->sources[second->path] < 0);
}

static int bind_one(const struct entrance *entrance, const struct binding *binding,
                    struct error *err)
{
    int view = entrance->sources[binding->path];
    struct source shared = {entrance->actor, entrance->shared[binding->path], false};
    AUTO_FD int own = -1;
    if (*binding->member &&
        (own = view >= 0 ? dir_open_below(view, binding->member, O_PATH)
                         : source_locate_below(&shared, binding->member, err)) < 0)
        return view >= 0 ? error_sys(err, "cannot open its copy") : -1;
    int from = own >= 0 ? own : view >= 0 ? view : shared.root;
    AUTO_FD int to = source_locate(entrance->actor, binding->target, err);
    if (to < 0)
        return -1;
    /* The new mount inherits nosuid, nodev and read-only from the view. */
    if (mount(path_of_fd(from).text, path_of_fd(to).text, NULL, MS_BIND | (view < 0 ? MS_REC : 0),
              NULL) < 0)
        return error_sys(err, "cannot mount its view");
    return 0;
}

static int stays_shared(const struct job_path *path, const char *name,
                        const struct reporter *problems, struct error *err)
{
    if (path->request.strict)
        return error_set(err, ECANCELED, "%s cannot be staged, and --strict is set: %s", name,
                         err->text);
    report(problems, "%s stays on the shared file system: %s", name, err->text);
    return 0;
}

static int mark_namespace(const struct cache *cache, const struct job *job, struct error *err)
{
    AUTO_FREE char *marker = text_format(err, "%s/jobs/%s/marker", cache->path, job->key);
    if (!marker)
        return -1;
    if ((io_mkdir(job->dir, "marker", 0700) < 0 && errno != EEXIST) ||
        mount(marker, marker, NULL, MS_BIND, NULL) < 0)
        return error_sys(err, "cannot mark the job's namespace");
    return 0;
}

int enter_views(const struct cache *cache, const struct job *job, struct actor *actor,
                const struct reporter *problems, struct error *err)
{
    __attribute__((cleanup(entrance_free))) struct entrance entrance = {.job = job, .actor = actor};
    for (size_t i = 0; i < LIMIT_JOB_PATHS; i++)
        entrance.sources[i] = entrance.shared[i] = -1;
    if (mark_namespace(cache, job, err) < 0)
        return -1;
    for (size_t i = 0; i < job->path_count; i++)
        if (plan_path(cache, &entrance, i, err) < 0 &&
            stays_shared(&job->paths[i], job->paths[i].request.path, problems, err) < 0)
            return -1;
    if (entrance.count > 0)
        qsort_r(entrance.bindings, entrance.count, sizeof(struct binding), compare_bindings,
                &entrance);
    for (size_t i = 0; i < entrance.count; i++) {
        const struct binding *binding = &entrance.bindings[i];
        if (bind_one(&entrance, binding, err) < 0 &&
            stays_shared(&job->paths[binding->path], binding->target, problems, err) < 0)
            return -1;
    }
    return 0;
}
