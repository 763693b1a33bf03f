#include "store/spool.h"

#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define SPOOL "millrace-spool."

void spool_remove(struct spool *spool)
{
    struct error ignored;
    AUTO_FREE char *parent = spool->file ? path_parent(spool->dir, &ignored) : NULL;
    AUTO_FD int holder = parent ? open(parent, O_PATH | O_CLOEXEC) : -1;
    if (holder >= 0)
        dir_remove_tree(holder, path_name(spool->dir), &ignored);
    if (spool->file)
        close_fd(&spool->lock);
    free(spool->dir);
    free(spool->file);
}

static const char *spool_place(void)
{
    const char *place = getenv("TMPDIR");
    return place && *place == '/' ? place : "/var/tmp";
}

int spool_make(struct spool *spool, struct error *err)
{
    if (!(spool->dir = text_format(err, "%s/" SPOOL "XXXXXX", spool_place())))
        return -1;
    /* ENOENT or EIO would say that an object is damaged. */
    if (!mkdtemp(spool->dir))
        return error_set(err, ENOEXEC, "cannot make a directory in %s: %s", spool_place(),
                         strerror(errno));
    if (!(spool->file = path_join(spool->dir, "object", err)))
        return -1;
    /* Where there are no locks, nobody can take one to clear it either. */
    if ((spool->lock = open(spool->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0)
        flock(spool->lock, LOCK_SH);
    return 0;
}

struct clearing {
    int place;
    int64_t before;
};

static int clear_spool(void *context, const char *name, unsigned char type, struct error *err)
{
    const struct clearing *clearing = context;
    struct stat found;
    AUTO_FD int dir = text_starts_with(name, SPOOL) ? dir_open(clearing->place, name) : -1;
    /* An empty one may be just about to be locked. */
    if (dir < 0 || fstat(dir, &found) < 0 || found.st_uid != geteuid() ||
        found.st_mtime > clearing->before || !file_exists(dir, "object") ||
        flock(dir, LOCK_EX | LOCK_NB) < 0)
        return 0;
    return dir_remove_tree(clearing->place, name, err);
}

int spool_clear_old(int64_t before, struct error *err)
{
    AUTO_FD int place = open(spool_place(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return place < 0 ? 0 : dir_each(place, clear_spool, &(struct clearing){place, before}, err);
}
