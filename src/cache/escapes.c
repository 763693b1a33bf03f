#include "cache/escapes.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "move/listing.h"

struct tally {
    const struct job *job;
    const char *root;
    int64_t count;
    char *example; /* the first by name, so that a job's nodes give one warning */
};

/* By its text alone: asking the shared file system would cost a round trip for each link. */
static char *destination_of(const char *root, const struct entry *link, struct error *err)
{
    AUTO_FREE char *whole = *link->target == '/'
                                ? text_format(err, "%s", link->target)
                                : text_format(err, "%s/%s/../%s", root, link->path, link->target);
    AUTO_BUFFER plain = {0};
    for (char *rest = whole; rest;) {
        const char *part = strsep(&rest, "/");
        const char *last = strcmp(part, "..") == 0 ? strrchr(buffer_text(&plain), '/') : NULL;
        if (last)
            buffer_truncate(&plain, (size_t)(last - plain.data));
        else if (*part && strcmp(part, ".") != 0 && strcmp(part, "..") != 0)
            buffer_printf(&plain, "/%s", part);
    }
    if (plain.length == 0)
        buffer_add_text(&plain, "/");
    return whole ? buffer_take(&plain, err) : NULL;
}

/* Not all of /usr, nor /opt: sites mount shared file systems there. */
static bool is_the_nodes_own(const char *destination)
{
    const char *const trees[] = {"/bin",         "/sbin",      "/lib",          "/lib64",
                                 "/etc",         "/dev",       "/proc",         "/usr/bin",
                                 "/usr/sbin",    "/usr/lib",   "/usr/lib64",    "/usr/libexec",
                                 "/usr/include", "/usr/share", "/usr/local/bin"};
    for (size_t i = 0; i < COUNT_OF(trees); i++)
        if (path_below(trees[i], destination))
            return true;
    return false;
}

static bool holds(const struct job_path *path, const char *destination)
{
    const struct survey *survey = &path->survey;
    if (!survey->root || path->placement == PLACED_SHARED || path->request.mode == STAGE_OUT)
        return false;
    /* The path as it was written may lead through a symlink, as /home often does. */
    if (path_below(path->request.path, destination))
        return true;
    const char *below = path_below(survey->root, destination);
    for (size_t i = 0; below && i < survey->members.count; i++)
        if (path_below(survey->members.items[i], below))
            return true;
    return below && survey->members.count == 0;
}

static int visit(void *context, const struct entry *entry, struct error *err)
{
    struct tally *tally = context;
    if (!S_ISLNK(entry->mode))
        return 0;
    AUTO_FREE char *destination = destination_of(tally->root, entry, err);
    if (!destination)
        return -1;
    for (size_t i = 0; i < tally->job->path_count; i++)
        if (holds(&tally->job->paths[i], destination))
            return 0;
    if (is_the_nodes_own(destination))
        return 0;
    return tally->count++ == 0 || strcmp(entry->path, tally->example) < 0
               ? text_replace(&tally->example, entry->path, err)
               : 0;
}

void escapes_warn(const struct job *job, const struct job_path *path, int listing)
{
    struct tally tally = {.job = job, .root = path->survey.root};
    struct error ignored;
    if (path->survey.escapes > 0 && path->request.mode != STAGE_OUT &&
        listing_read(listing, visit, &tally, &ignored) == 0 && tally.count > 0)
        job_warn(job, "%s: symlinks lead out of it, to data that is not staged (%lld, such as %s)",
                 path->request.path, (long long)tally.count, tally.example);
    free(tally.example);
}
