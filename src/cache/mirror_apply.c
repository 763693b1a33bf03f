/* The receiving end of a mirror. */
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "cache/mirror.h"
#include "move/attrs.h"
#include "move/stream.h"

/* In the tree's work directory, where write-back cannot take it for output. */
#define DRAFT "arriving"

struct twin {
    int data;
    int work;
    bool in_order;
    struct line *line;
    struct mover mover;
};

static int remove_entry(const struct twin *twin, const struct entry *entry, struct error *err)
{
    if (!*entry->path)
        return error_set(err, EPROTO, "the root of a tree cannot be removed");
    AUTO_FD int dir = dir_open_parent(twin->data, entry->path);
    if (dir < 0)
        return dir_is_absent(errno) ? 0 : error_sys(err, "cannot open its directory");
    return dir_remove_tree(dir, path_name(entry->path), err);
}

static int dress(int fd, const struct entry *entry, const struct buffer *xattrs, struct error *err)
{
    unsigned parts = ATTRS_EVERYTHING;
    if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode))
        parts &= ~(unsigned)ATTRS_XATTRS;
    return attrs_apply(fd, &(struct attrs){entry, xattrs, XATTRS_USER, parts}, err);
}

static int put_directory(struct twin *twin, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    if (stream_receive(twin->line, &twin->mover, -1, entry, &xattrs, err) < 0)
        return -1;
    AUTO_FD int fd = dir_open(twin->data, entry->path);
    if (fd < 0) {
        AUTO_FD int parent = dir_open_parent(twin->data, entry->path);
        if (parent < 0)
            return error_sys(err, "cannot open its directory");
        if (remove_entry(twin, entry, err) < 0 ||
            (fd = dir_ensure(parent, path_name(entry->path), 0700, err)) < 0)
            return -1;
    }
    return dress(fd, entry, &xattrs, err);
}

static int publish(const struct twin *twin, const struct entry *entry, struct error *err)
{
    struct entry there;
    const char *name = path_name(entry->path);
    AUTO_FD int dir = dir_open_parent(twin->data, entry->path);
    if (dir < 0)
        return error_sys(err, "cannot open its directory");
    if (entry_stat(dir, name, ENTRY_CACHED, &there) == 0 && S_ISDIR(there.mode) &&
        remove_entry(twin, entry, err) < 0)
        return -1;
    if (io_rename(twin->work, DRAFT, dir, name, 0) < 0)
        return error_sys(err, "cannot name its copy");
    if (twin->in_order && entry_stat(dir, name, ENTRY_CACHED, &there) == 0)
        entry_settle(&there);
    return 0;
}

static int put_file(struct twin *twin, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    if (!*entry->path || (!S_ISREG(entry->mode) && !S_ISLNK(entry->mode) && !S_ISFIFO(entry->mode)))
        return error_set(err, EPROTO, "it is of a type that is not written back");
    io_unlink(twin->work, DRAFT, 0);
    AUTO_FD int fd = S_ISREG(entry->mode) ? io_create(twin->work, DRAFT, 0600)
                                          : attrs_make_node(twin->work, DRAFT, entry);
    if (fd < 0)
        return error_sys(err, "cannot write to the cache");
    int got = stream_receive(twin->line, &twin->mover, fd, entry, &xattrs, err);
    if (got > 0)
        got = dress(fd, entry, &xattrs, err) < 0 ? -1 : publish(twin, entry, err);
    io_unlink(twin->work, DRAFT, 0);
    return got;
}

static int read_entry(struct line *line, struct buffer *storage, struct entry *entry,
                      struct error *err)
{
    return line_read_block(line, storage, err) < 0
               ? -1
               : entry_decode(storage->data, storage->length, entry, err);
}

static int put_link(const struct twin *twin, const struct entry *entry, struct error *err)
{
    AUTO_BUFFER encoded = {0};
    struct entry first;
    if (read_entry(twin->line, &encoded, &first, err) < 0)
        return -1;
    io_unlink(twin->work, DRAFT, 0);
    AUTO_FD int dir = dir_open_parent(twin->data, first.path);
    if (dir < 0 || io_link(dir, path_name(first.path), twin->work, DRAFT) < 0)
        return error_sys(err, "cannot link it to %s", first.path);
    int result = publish(twin, entry, err);
    io_unlink(twin->work, DRAFT, 0);
    return result;
}

static int apply_entry(struct twin *twin, uint64_t step, struct error *err)
{
    AUTO_BUFFER encoded = {0};
    struct entry entry;
    if (read_entry(twin->line, &encoded, &entry, err) < 0)
        return -1;
    int result = step == MIRROR_PUT
                     ? stream_has_next(twin->line, err)
                     : (step == MIRROR_LINK ? put_link : remove_entry)(twin, &entry, err);
    if (step == MIRROR_PUT && result > 0)
        result = (S_ISDIR(entry.mode) ? put_directory : put_file)(twin, &entry, err);
    return result < 0 ? error_wrap(err, "%s", entry.path) : 0;
}

int mirror_apply(const struct tree *tree, bool in_order, struct line *line, struct error *err)
{
    AUTO_FD int data = tree_open_part(tree, "data", err);
    AUTO_FD int work = data < 0 ? -1 : tree_open_part(tree, "work", err);
    struct twin twin = {.data = data, .work = work, .in_order = in_order, .line = line};
    json_auto_t *receipt = json_object();
    if (work < 0)
        return -1;
    for (uint64_t step = 0; step != MIRROR_END;) {
        if (line_read_number(line, &step, err) < 0)
            return -1;
        if (step == MIRROR_PUT || step == MIRROR_REMOVE || step == MIRROR_LINK) {
            if (apply_entry(&twin, step, err) < 0)
                return -1;
        } else if (step != MIRROR_COMMIT && step != MIRROR_END) {
            return error_set(err, EPROTO, "the other node sent an unknown step");
        } else if (io_sync_filesystem(tree->dir) < 0) {
            return error_sys(err, "cannot make the cache durable");
        } else if (line_send(line, receipt, err) < 0) {
            return -1;
        }
    }
    return 0;
}
