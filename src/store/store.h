/* Where an archive's objects are kept: a directory, a bucket, or whatever a site's commands reach.
 * Safe to share between threads.
 *
 * 1. A key is a plain relative path.
 * 2. An object appears whole and durable, or not at all, and never changes.
 * 3. ENOENT says that the store has no such object, ENODATA that it is too short, ENOSPC or EDQUOT
 *    that the store is full, EHOSTUNREACH that it does not answer, EIO that it cannot read its own
 *    copy. Any other code says nothing about the object. */
#pragma once

#include "base/buffer.h"
#include "config/archives.h"

struct store;

/* `url` is an absolute path, s3://bucket/prefix or command:prefix. `config` must outlive the
 * store. With `creates`, it makes the directory or the bucket if that is missing. */
struct store *store_open(const char *url, const struct archive_config *config, bool creates,
                         struct error *err);
void store_close(struct store *store);
DEFINE_AUTO(store, store_close)

const char *store_url(const struct store *store);

struct store_object {
    const char *key;
    int64_t size;
    int64_t mtime; /* seconds since 1970, or 0 if the store does not say */
};

/* These two fail with EOPNOTSUPP on a store that has no list_command. */
int64_t store_size(struct store *store, const char *key, struct error *err);
/* Visits, in any order, the objects below `folder` whose keys sort after `after`. Either may be
 * "". */
typedef int store_visitor(void *context, const struct store_object *object, struct error *err);
int store_list(struct store *store, const char *folder, const char *after, store_visitor *visit,
               void *context, struct error *err);

/* A missing object is no error. */
int store_remove(struct store *store, const char *key, struct error *err);
/* Removes what uploads to `folder` have left behind, if they began before this time, in seconds
 * since 1970. */
int store_tidy(struct store *store, const char *folder, int64_t before, struct error *err);

/* For an offline store: asks for all these at once, so that it can read its tapes in order. */
int store_recall(struct store *store, const struct strings *keys, struct error *err);
/* Returns 1 if the site's confirm_command says that the object is safe, or if there is none.
 * Returns 0, with the reason in `err`, if it is not safe yet. */
int store_confirm(struct store *store, const char *key, struct error *err);

/* Small objects, whole. The first fails with EEXIST if the key is taken. */
int store_put(struct store *store, const char *key, const struct buffer *content,
              struct error *err);
int store_get(struct store *store, const char *key, size_t limit, struct buffer *out,
              struct error *err);

/* A pack that is being written, from start to end, by one thread at a time. */
struct upload;

/* It will hold at most `most_bytes`. */
struct upload *upload_begin(struct store *store, const char *key, int64_t most_bytes,
                            struct error *err);
int upload_write(struct upload *upload, const void *bytes, size_t length, struct error *err);
/* Fails with EEXIST if the key is taken. */
int upload_finish(struct upload *upload, struct error *err);
/* Abandons it unless it was finished. */
void upload_close(struct upload *upload);
DEFINE_AUTO(upload, upload_close)

/* An object that is being read, by any number of threads. The store is first asked at the first
 * read, which may take as long as a tape does. */
struct download;

struct download *download_open(struct store *store, const char *key, struct error *err);
int download_read(struct download *download, void *bytes, size_t length, int64_t offset,
                  struct error *err);
void download_close(struct download *download);
DEFINE_AUTO(download, download_close)
