/* Changes from Lustre: each MDT's changelog has a reader, and they all read at once. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/pool.h"
#include "fs/feed_backend.h"
#include "fs/lustre/changelog.h"
#include "fs/lustre/layout_targets.h"

enum { LOOK_FOR_MDTS_MS = 10000, MOST_READERS = 64, MOST_TRIES = 8 };

struct reader {
    uint32_t mdt;
    struct changelog log;
    struct backlog arrived;
    int has_more;
    struct error failure;
};

struct readers {
    struct reader *all;
    size_t count;
    int64_t listed_ms;
    bool needs_scan; /* one has begun with no place to go on from */
};

static void close_readers(void *state)
{
    struct readers *readers = state;
    for (size_t i = 0; i < readers->count; i++) {
        backlog_free(&readers->all[i].arrived);
        backlog_free(&readers->all[i].log.written);
        backlog_free(&readers->all[i].log.settling);
    }
    free(readers->all);
    free(readers);
}

DEFINE_AUTO(readers, close_readers)

static int add_reader(struct readers *readers, const struct fs *fs, uint32_t mdt,
                      const struct fs_feed_options *options, struct error *err)
{
    struct reader reader = {.mdt = mdt};
    for (size_t i = 0; i < readers->count; i++)
        if (readers->all[i].mdt == mdt)
            return 0;
    if (changelog_name(&reader.log, lustre_name(fs_lustre(fs)), mdt, options->changelog_user, err) <
        0)
        return -1;
    int is_known = options->recall(options->context, &reader.log.place, err);
    int goes_on = is_known < 0 ? -1 : changelog_begin(&reader.log, is_known, err);
    if (goes_on < 0)
        return -1;
    struct reader *all = reallocarray(readers->all, readers->count + 1, sizeof(*all));
    if (!all)
        return error_memory(err);
    readers->all = all;
    all[readers->count++] = reader;
    readers->needs_scan = readers->needs_scan || !goes_on;
    return 0;
}

/* An MDT can be added at any time. */
static int add_readers(struct readers *readers, const struct fs *fs,
                       const struct fs_feed_options *options, struct error *err)
{
    AUTO_BUFFER found = {0};
    if (lustre_mdts(fs_root(fs), &found, err) < 0)
        return -1;
    const struct lustre_target *mdts = (const void *)found.data;
    for (size_t i = 0; i < found.length / sizeof(*mdts); i++)
        if (add_reader(readers, fs, mdts[i].index, options, err) < 0)
            return -1;
    readers->listed_ms = clock_steady_ms();
    return readers->count > 0 ? 0 : error_set(err, EHOSTDOWN, "none of its MDTs is active");
}

/* Before 2.16, a record in a striped directory names one of its shards, which cannot be opened by
 * FID. Its path is the directory's, and is believed if it is the same afterwards. */
static int open_by_path(const struct lustre *lustre, struct fs_id fid)
{
    struct error err = {.code = EAGAIN};
    AUTO_FD int top = open(lustre_mount_point(lustre), O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; top >= 0 && tries < MOST_TRIES; tries++) {
        AUTO_FREE char *path = lustre_path_of(lustre, fid, 0, &err);
        if (!path)
            break;
        if (*path && path[strlen(path) - 1] == '/')
            path[strlen(path) - 1] = '\0';
        AUTO_FD int fd = dir_open_below(top, path, O_PATH | O_DIRECTORY);
        AUTO_FREE char *again = lustre_path_of(lustre, fid, 0, &err);
        const char *rest = again ? path_below(path, again) : NULL;
        if (fd >= 0 && rest && !*rest)
            return take_fd(&fd);
    }
    errno = top < 0 ? errno : err.code;
    return -1;
}

static int open_file(const struct fs *fs, const char *handle)
{
    struct fs_id fid;
    errno = ESTALE;
    int fd = lustre_fid_parse(handle, &fid) ? lustre_open_fid(fs_lustre(fs), fid, O_PATH) : -1;
    return fd < 0 && errno == EPERM ? open_by_path(fs_lustre(fs), fid) : fd;
}

static int start(struct readers *readers, const struct fs *fs,
                 const struct fs_feed_options *options, struct error *err)
{
    struct fs_id root;
    if (!options->changelog_user)
        return error_set(err, ENOTSUP, "lustre { changelog_user } is not set");
    if (lustre_fid_at(fs_root(fs), "", &root) < 0)
        return error_sys(err, "cannot examine %s", fs_path(fs));
    AUTO_FD int proof = lustre_open_fid(fs_lustre(fs), root, O_PATH);
    if (proof < 0 && (errno == EOPNOTSUPP || errno == EPERM || errno == EACCES))
        return error_set(err, ENOTSUP,
                         "the changelog needs root, and a mount of the whole file system");
    return add_readers(readers, fs, options, err);
}

static void *open_readers(const struct fs *fs, const struct fs_feed_options *options,
                          struct error *err)
{
    AUTO(readers) readers = calloc(1, sizeof(*readers));
    if (!readers) {
        error_memory(err);
        return NULL;
    }
    return start(readers, fs, options, err) < 0 ? NULL : TAKE(readers);
}

static void read_one(void *context, size_t index)
{
    struct reader *reader = &((struct readers *)context)->all[index];
    reader->has_more = changelog_read(&reader->log, &reader->arrived, &reader->failure);
}

static int fetch(void *state, const struct fs *fs, const struct fs_feed_options *options,
                 struct backlog *changes, bool *has_moved, struct error *err)
{
    struct readers *readers = state;
    bool has_more = false;
    if (!fs_lustre(fs))
        return error_set(err, ENODEV, "it has been unmounted");
    if (clock_steady_ms() - readers->listed_ms >= LOOK_FOR_MDTS_MS &&
        add_readers(readers, fs, options, err) < 0)
        return -1;
    pool_for(readers->count, MOST_READERS, read_one, readers);
    for (struct reader *at = readers->all; at < readers->all + readers->count; at++) {
        if (at->has_more < 0) {
            *err = at->failure;
            return -1;
        }
        if (backlog_merge(changes, &at->arrived, err) < 0)
            return -1;
        has_more = has_more || at->has_more;
        *has_moved =
            *has_moved || changes->set.count > 0 || at->log.place.position != at->log.acknowledged;
    }
    changes->has_gap = changes->has_gap || readers->needs_scan;
    readers->needs_scan = false;
    return has_more;
}

static const struct fs_place *place(const void *state, size_t index)
{
    const struct readers *readers = state;
    return index < readers->count ? &readers->all[index].log.place : NULL;
}

static void acknowledge_one(void *context, size_t index)
{
    changelog_acknowledge(&((struct readers *)context)->all[index].log);
}

static void acknowledge(void *state)
{
    pool_for(((struct readers *)state)->count, MOST_READERS, acknowledge_one, state);
}

const struct feed_backend feed_changelog = {
    .name = "changelog",
    .open = open_readers,
    .close = close_readers,
    .open_file = open_file,
    .fetch = fetch,
    .place = place,
    .acknowledge = acknowledge,
};
