/* check_cache(): this host's cache, if it has one. */
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/dir.h"
#include "base/units.h"
#include "cache/cache.h"
#include "doctor/checks.h"

#define CHECK "cache"

static bool is_private(struct doctor *doctor, const char *path, const struct stat *found)
{
    struct error err;
    if (found->st_uid != geteuid())
        doctor_fix(
            doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s belongs to uid %u, not to uid %u", path,
                       found->st_uid, geteuid()),
            "name another directory in cache { directory }; what is in this one cannot be trusted");
    else if (found->st_mode & 077)
        doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM,
                              "others can enter %s, and read what they may not", path),
                   "chmod 700 %s", path);
    else if (geteuid() == 0 && dir_check_ancestors(path, &err) < 0)
        doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s", err.text),
                   "do so, or name another directory in cache { directory }");
    else
        return true;
    return false;
}

static void check_room(struct doctor *doctor, const struct statvfs *disk)
{
    struct error err;
    AUTO_TREES trees = {0};
    const char *path = doctor->config->cache.directory;
    AUTO(cache) cache = cache_open(doctor->config, &err);
    if (!cache || cache_list(cache, NULL, &trees, &err) < 0) {
        doctor_fix(
            doctor_cause(doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s cannot be opened", path),
                         err.text),
            "mend that, or name another directory in cache { directory }");
        return;
    }
    int64_t room = (int64_t)(disk->f_bavail * disk->f_frsize);
    for (size_t i = 0; i < trees.count; i++)
        room += trees.items[i]->charge;
    if (room < cache->limit)
        doctor_fix(doctor_say(doctor, CHECK, GRADE_WARNING,
                              "%s may grow to %s, but its disk has room for only %s", path,
                              units_size(cache->limit).text, units_size(room).text),
                   "lower cache { size }, or remove other files from that disk");
}

void check_cache(struct doctor *doctor)
{
    struct stat found;
    struct statvfs disk;
    const char *path = doctor->config->cache.directory;
    AUTO_FD int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 && errno == ENOENT)
        return;
    if (dir < 0 || fstat(dir, &found) < 0 || fstatvfs(dir, &disk) < 0) {
        doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s: %s", path, strerror(errno)),
                   "mend its disk, or name another directory in cache { directory }");
        return;
    }
    if (!dir_is_local(dir))
        doctor_fix(doctor_say(doctor, CHECK, GRADE_WARNING,
                              "%s is not on a local disk, so staging gains nothing", path),
                   "name a directory on one in cache { directory }");
    if (disk.f_flag & ST_RDONLY)
        doctor_fix(
            doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s is on a read-only file system", path),
            "see dmesg for errors of its disk, and mount it writable");
    /* Opening a directory that is not yet a cache would make it one. */
    else if (is_private(doctor, path, &found) && file_exists(dir, "trees"))
        check_room(doctor, &disk);
    doctor_approve(doctor, CHECK, "%s is private, and has room", path);
}
