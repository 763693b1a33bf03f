#include "hsm/restorer.h"

#include <dirent.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "hsm/fetch.h"
#include "hsm/filler.h"
#include "hsm/layout.h"
#include "hsm/released.h"

enum {
    IDLE_MS = 60000, /* then the archive is closed */
    STREAK = 3,      /* restores in one directory, each within STREAK_MS, before it goes ahead */
    STREAK_MS = 10000,
    AHEAD_BYTES = 256 << 20,
    SPARE_PERCENT = 5, /* of the file system, which restoring ahead leaves free */
};

struct restorer {
    struct reporter problems;
    struct restorer_witness witness;
    struct config *config;
    struct hsm hsm;
    struct hold *hold; /* until it is filled */

    /* Of the last file that it restored. */
    char *directory;
    char *key;
    int64_t restored_ms;
    int streak;
};

static void close_archive(struct restorer *restorer)
{
    hsm_close(&restorer->hsm);
    cleanup_config(&restorer->config);
    restorer->config = NULL;
}

static int open_archive(struct restorer *restorer, const char *file, int64_t id, struct error *err)
{
    close_archive(restorer);
    if (!(restorer->config = config_load(file, err)) ||
        config_require_safe(restorer->config, err) < 0)
        return -1;
    const struct archive_config *which = archive_config_find(restorer->config->archives, id, err);
    restorer->hsm =
        (struct hsm){restorer->config, restorer->problems, .warnings = restorer->problems};
    return which ? hsm_open_unpinned(&restorer->hsm, which, err) : -1;
}

static int take_file(void *context, const struct fetched *fetched, struct error *err)
{
    struct restorer *restorer = context;
    bool shares_pack = !*fetched->version.source && fetched->version.size <= PART_BYTES;
    if (filler_fill(&restorer->hsm, restorer->hold, fetched, CONFLICT_FAIL, err) < 0)
        return -1;
    restorer->hold = NULL;
    text_replace(&restorer->key, shares_pack ? fetched->version.key : NULL, err);
    return 0;
}

static int fetch_held(struct restorer *restorer, struct hold *hold, struct error *err)
{
    struct fetch fetch = {.hsm = &restorer->hsm,
                          .query = "version_by_id",
                          .args = DB_ARGS(db_text(hold->marker.version)),
                          .threads = 1,
                          .take = take_file,
                          .context = restorer};
    restorer->hold = hold;
    int result = fetch_all(&fetch, err);
    if (result == 0 && restorer->hold)
        result = names_no_version(err);
    restorer->hold = NULL;
    return result;
}

/* Nothing of the version is left in it, so it needs no archive. */
static bool is_emptied(const struct hold *hold)
{
    struct stat now;
    return !hold->marker.is_moving && fstat(hold->fd, &now) == 0 && now.st_size == 0;
}

static int fill(struct restorer *restorer, struct hold *hold, struct error *err)
{
    const struct archive *archive = restorer->hsm.archive;
    /* The index that it has open may have been replaced since, or the configuration. */
    if (archive && archive->config->id == hold->marker.archive_id) {
        if (fetch_held(restorer, hold, err) == 0)
            return 0;
        if (fetch_is_fatal(err) && err->code != EHOSTUNREACH)
            return -1;
    }
    if (open_archive(restorer, hold->guard->pass.terms.config, hold->marker.archive_id, err) == 0)
        return fetch_held(restorer, hold, err);
    close_archive(restorer);
    return -1;
}

static int restore(struct restorer *restorer, const struct guard *guard, struct error *err)
{
    AUTO_HOLD hold = HOLD_INIT;
    if (hold_take(&hold, guard, fcntl(guard->pass.file, F_DUPFD_CLOEXEC, 0), true, err) < 0)
        return -1;
    /* Whoever removed its marker may have died before that was durable. */
    if (!hold.is_released)
        return io_sync(hold.place) < 0 ? error_sys(err, "cannot make it durable") : 0;
    return !is_emptied(&hold) && fill(restorer, &hold, err) < 0 ? -1 : holds_finish(&hold, 1, err);
}

/* A reader's path may be in any mount namespace, so it asks the archive where the file is. */
static char *find_directory(struct hsm *hsm, int fd, struct error *err)
{
    struct fs_file file;
    AUTO_KNOWN known = {0};
    bool stands;
    if (fs_examine(hsm->fs, fd, "", &file) < 0 ||
        names_node_of(hsm->archive, file.id, &known, err) <= 0)
        return NULL;
    AUTO_FREE char *path = names_path_of(hsm->archive, known.node.id, &stands, err);
    return path && stands ? path_parent(path, err) : NULL;
}

static bool is_read_through(struct restorer *restorer, int fd)
{
    struct error ignored;
    if (!restorer->key || !restorer->config->filesystem.path ||
        !(restorer->hsm.fs = fs_open(restorer->config->filesystem.path, &ignored)))
        return false;
    char *directory = find_directory(&restorer->hsm, fd, &ignored);
    bool goes_on = directory && restorer->directory &&
                   strcmp(directory, restorer->directory) == 0 &&
                   clock_steady_ms() - restorer->restored_ms < STREAK_MS;
    free(restorer->directory);
    restorer->directory = directory;
    restorer->streak = goes_on ? restorer->streak + 1 : 1;
    restorer->restored_ms = clock_steady_ms();
    return restorer->streak >= STREAK;
}

struct ahead {
    struct restorer *restorer;
    int dir;
    int64_t room;
};

static int want_neighbour(void *context, const char *name, unsigned char type, struct error *err)
{
    struct ahead *ahead = context;
    struct hsm *hsm = &ahead->restorer->hsm;
    struct fs_marker marker;
    AUTO_ROW row = {0};
    if (type == DT_DIR || fs_marker_read(ahead->dir, name, &marker) <= 0 ||
        marker.archive_id != hsm->archive->config->id)
        return 0;
    int found = names_version(hsm->archive, marker.version, &row, err);
    if (found <= 0 || strcmp(version_from(row.at).key, ahead->restorer->key) != 0)
        return found < 0 ? -1 : 0;
    if ((ahead->room -= MAX(marker.size, CHECKSUM_BLOCK)) < 0)
        return 1;
    AUTO_FREE char *path = path_join(ahead->restorer->directory, name, err);
    return path ? filler_want(hsm, path, &marker, err) : -1;
}

static int restore_ahead(struct restorer *restorer, const struct guard *guard, struct error *err)
{
    struct hsm *hsm = &restorer->hsm;
    struct statvfs space;
    /* One mover at a time does a pack. No inode has such a number. */
    struct hex128 hash = checksum_of_bytes(restorer->key, strlen(restorer->key));
    uint64_t number = UINT64_C(1) << 62 | strtoull(hash.text + 17, NULL, 16);
    AUTO_FD int lock = guard_lock(guard, number, false, err);
    AUTO_FD int parent = dir_open_below(fs_root(hsm->fs), restorer->directory, O_PATH);
    AUTO_FD int dir = parent < 0 ? -1 : fs_open_directory(parent, ".");
    if (lock < 0 || dir < 0 || fstatvfs(dir, &space) < 0)
        return 0;
    int64_t spare = (int64_t)space.f_bavail - (int64_t)space.f_blocks * SPARE_PERCENT / 100;
    struct ahead ahead = {restorer, dir, MIN(spare * (int64_t)space.f_frsize, AHEAD_BYTES)};
    if (dir_each(dir, want_neighbour, &ahead, err) < 0)
        return -1;
    int result = filler_run(hsm, guard, &(struct restore){0}, err);
    restorer->restored_ms = clock_steady_ms();
    return result;
}

static void tell(int socket, int answer)
{
    send(socket, &(char){(char)answer}, 1, MSG_NOSIGNAL);
}

static void complain(const struct restorer *restorer, int fd, const struct error *err)
{
    char path[LIMIT_PATH_BYTES + 1] = {0};
    if (readlink(path_of_fd(fd).text, path, LIMIT_PATH_BYTES) < 0)
        *path = '?';
    report(&restorer->problems, "%s: %s", path, err->text);
}

/* It lets go of the file before it answers: else the reader's close would not be the last. */
static void serve_pass(struct restorer *restorer, int socket, struct guard *guard)
{
    struct error err;
    struct stat file;
    guard->device = fstat(guard->pass.file, &file) == 0 ? file.st_dev : 0;
    free(TAKE(restorer->key));
    restorer->witness.see(restorer->witness.context, &guard->pass);
    int result = restore(restorer, guard, &err);
    restorer->witness.see(restorer->witness.context, NULL);
    if (result < 0)
        complain(restorer, guard->pass.file, &err);
    bool goes_ahead = result == 0 && is_read_through(restorer, guard->pass.file);
    close_fd(&guard->pass.file);
    if (goes_ahead) {
        tell(socket, GATE_ALLOW | GATE_BUSY);
        if (restore_ahead(restorer, guard, &err) < 0)
            report(&restorer->problems, "restoring ahead in %s: %s", restorer->directory, err.text);
    }
    cleanup_fs(&restorer->hsm.fs);
    restorer->hsm.fs = NULL;
    guard_close(guard);
    tell(socket, goes_ahead ? 0 : result < 0 ? GATE_DENY : GATE_ALLOW);
}

void restorer_serve(int socket, struct reporter problems, struct restorer_witness witness)
{
    struct restorer restorer = {problems, .witness = witness};
    /* It has inherited the gate's shelter from the out-of-memory killer, and needs none. */
    AUTO_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (write(score, "0", 1) < 0)
        report(&problems, "a mover cannot reset its oom_score_adj");
    for (;;) {
        AUTO_GUARD guard = GUARD_INIT;
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, IDLE_MS) == 0)
            close_archive(&restorer);
        if (gate_pass_receive(socket, &guard.pass) < 0)
            break;
        serve_pass(&restorer, socket, &guard);
    }
    close_archive(&restorer);
    free(restorer.directory);
    free(restorer.key);
}
