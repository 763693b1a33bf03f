/* What has changed in the managed file system, as its kernel or its servers tell. For one thread.
 *
 * 1. A change says only where to look: at a file, or at a name in a directory. So changes to one
 *    place merge, their order does not matter, and applying one twice does no harm.
 * 2. What was taken stays in the batch until it is acknowledged, which the caller does once the
 *    catalog has committed it. A source that keeps a log may forget it only then.
 * 3. At most LIMIT_FEED_BYTES gather between takes, and a batch half that large takes no more.
 * Other changes wait at their source. If that loses any, the batch has a gap, which only a scan
 * fills.
 * 4. A feed keeps nothing open on the file system, which can be unmounted while it is followed.
 *
 * What differs between sources is behind fs/feed_backend.h. */
#pragma once

#include "fs/fs.h"

struct fs_feed;

/* How far one of a source's logs has been read. */
struct fs_place {
    char log[32];
    char user[16];
    int64_t position; /* 0: no record has been seen */
    int64_t stamp;    /* tells the record there from another with its number */
};

struct fs_feed_options {
    bool has_reads;             /* files that were only read count too */
    const char *changelog_user; /* the setting, or NULL */
    /* Fills in the place that was committed for this log and user. Returns 1, or 0 if none was. */
    int (*recall)(void *context, struct fs_place *place, struct error *err);
    void *context;
};

/* Starts to gather changes. What `options` points at must outlive the feed. Fails with ENOTSUP, and
 * says why, if no source serves this file system or this caller. */
struct fs_feed *fs_feed_open(const struct fs *fs, const struct fs_feed_options *options,
                             struct error *err);
void fs_feed_close(struct fs_feed *feed);
DEFINE_AUTO(fs_feed, fs_feed_close)

/* The source's name, such as "fanotify". */
const char *fs_feed_source(const struct fs_feed *feed);

/* The end of the batch in each of the source's logs, from 0 until NULL. The caller commits them
 * with the batch. A source that has any loses nothing while it is closed. */
const struct fs_place *fs_feed_place(const struct fs_feed *feed, size_t index);

struct fs_batch {
    /* Whether to apply it now. Changes outside the tree, and to what fs_exclude() has left out,
     * wait for others: applying a batch makes more of those. */
    bool is_due;
    bool has_gap;
    bool is_partial; /* more had happened than there was room for */
    size_t count;    /* of changes, once merged */
    /* What befell the changes in the gap, such as "came too fast". "" for the gap at a start. */
    const char *loss;
};

/* Adds all that has happened so far to the batch, and describes that. `fs` is the same tree as at
 * first, though it may have been opened anew. After a failure the feed is good only for closing.
 * That is ENOTSUP if the source no longer serves this caller. */
int fs_feed_take(struct fs_feed *feed, const struct fs *fs, struct fs_batch *batch,
                 struct error *err);

/* `fd` is an O_PATH descriptor of a file that has changed, and that may be outside the tree. If it
 * is a directory, `names` are the distinct names in it that have, in order. If the source keeps
 * logs, calls overlap, and `fd` is -1, with errno set, for a file that cannot be opened. */
typedef int fs_feed_visitor(void *context, int fd, const char *const *names, size_t count,
                            struct error *err);

/* Visits the batch, but for files that are gone. One directory may take several calls. */
int fs_feed_each(struct fs_feed *feed, const struct fs *fs, fs_feed_visitor *visit, void *context,
                 struct error *err);
/* Empties the batch. */
void fs_feed_acknowledge(struct fs_feed *feed);
