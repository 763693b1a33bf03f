/* Finds the processes that are inside a job's views. */
#include <ctype.h>
#include <string.h>

#include "base/dir.h"
#include "base/text.h"
#include "cache/enter.h"

struct search {
    int proc;
    const struct job *job;
    const char *marker;
    const char *views; /* where the whole node has them mounted */
    ino_t last_namespace;
};

/* A container has no marker, only the views that were bound into it. A copy's mount names its tree
 * in its root, and an overlay's in its source. */
static bool shows_job(const struct search *search, char *mounts)
{
    while (mounts) {
        const char *line = strsep(&mounts, "\n");
        if (strstr(line, search->marker))
            return true;
        for (size_t i = 0; i < search->job->path_count; i++) {
            const struct job_path *path = &search->job->paths[i];
            if (job_path_has_output(path) && strstr(line, path->tree) &&
                !strstr(line, search->views))
                return true;
        }
    }
    return false;
}

static int look_at_process(void *context, const char *name, unsigned char type, struct error *err)
{
    struct search *search = context;
    struct stat process;
    struct stat namespace;
    char root[2];
    AUTO_FD int dir = isdigit((unsigned char)*name) ? dir_open(search->proc, name) : -1;
    if (dir < 0 || fstat(dir, &process) < 0 || (geteuid() != 0 && process.st_uid != geteuid()))
        return 0;
    /* Neighbours mostly share a namespace, and reading its mounts is the slow part. A process whose
     * root is not "/" lists only some of them. */
    bool is_known = fstatat(dir, "ns/mnt", &namespace, 0) == 0 &&
                    readlinkat(dir, "root", root, sizeof(root)) == 1;
    if (is_known && namespace.st_ino == search->last_namespace)
        return 0;
    AUTO_BUFFER mounts = {0};
    if (file_read(dir, "mountinfo", LIMIT_MESSAGE_BYTES, &mounts, err) < 0)
        return 0;
    search->last_namespace = is_known ? namespace.st_ino : 0;
    return shows_job(search, mounts.data);
}

bool enter_anyone_inside(const struct job *job)
{
    struct error ignored;
    if (file_has_lockers(job->dir, JOB_FILE_USERS))
        return true;
    if (!file_exists(job->dir, "marker"))
        return false;
    AUTO_FREE char *marker = text_format(&ignored, "/jobs/%s/marker ", job->key);
    AUTO_FD int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *views = text_format(&ignored, "/jobs/%s/view-", job->key);
    struct search search = {.proc = proc, .job = job, .marker = marker, .views = views};
    return !marker || !views || proc < 0 || dir_each(proc, look_at_process, &search, &ignored) != 0;
}
