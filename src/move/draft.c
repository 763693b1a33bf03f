#include "move/draft.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/token.h"

#define PREFIX ".millrace-"

/* A batch also ends after a time, which bounds the work that a kill throws away. */
enum { BATCH_BYTES = 1 << 20, BATCH_MS = 1000 };

static struct draft_name with_check(struct token token)
{
    struct draft_name name;
    snprintf(name.text, sizeof(name.text), PREFIX "%s%08x", token.text,
             (unsigned)XXH3_64bits(token.text, strlen(token.text)));
    return name;
}

struct draft_name draft_name_unique(void)
{
    return with_check(token_random());
}

struct draft_name draft_name_for(const struct entry *entry)
{
    const int64_t version[] = {(int64_t)entry->ino, (int64_t)entry->size,
                               entry_time_ns(entry->mtime), entry_time_ns(entry->ctime)};
    uint64_t seed = XXH3_64bits(entry->path, strlen(entry->path));
    return with_check(token_from(XXH3_64bits_withSeed(version, sizeof(version), seed)));
}

struct draft_name draft_name_from(const char *text)
{
    return with_check(token_from(XXH3_64bits(text, strlen(text))));
}

bool draft_name_is_ours(const char *name)
{
    struct token token;
    if (!text_starts_with(name, PREFIX))
        return false;
    snprintf(token.text, sizeof(token.text), "%s", name + strlen(PREFIX));
    return strcmp(name, with_check(token).text) == 0;
}

int draft_publish(int dir, const char *draft, const char *name, struct error *err)
{
    if (io_rename(dir, draft, dir, name, 0) == 0)
        return 0;
    if (errno == EISDIR && io_unlink(dir, name, AT_REMOVEDIR) == 0 &&
        io_rename(dir, draft, dir, name, 0) == 0)
        return 0;
    error_sys(err, errno == ENOTEMPTY ? "a directory is in its place" : "cannot name its copy");
    io_unlink(dir, draft, 0);
    return -1;
}

struct drafts {
    int root;
    void (*failed)(void *context, const char *path, const struct error *err);
    void *context;
    pthread_mutex_t lock;
    pthread_mutex_t publishing;
    struct buffer batch; /* path, NUL, draft, NUL */
    int64_t batch_start;
};

struct drafts *drafts_create(int root,
                             void (*failed)(void *context, const char *path, const struct error *),
                             void *context, struct error *err)
{
    struct drafts *drafts = malloc(sizeof(*drafts));
    if (!drafts) {
        error_memory(err);
        return NULL;
    }
    *drafts = (struct drafts){
        .root = root, .failed = failed, .context = context, .batch_start = clock_steady_ms()};
    pthread_mutex_init(&drafts->lock, NULL);
    pthread_mutex_init(&drafts->publishing, NULL);
    return drafts;
}

static int publish_one(int root, const char *path, const char *draft, int sync_error,
                       struct error *err)
{
    AUTO_FD int dir = dir_open_parent(root, path);
    if (dir < 0)
        return error_sys(err, "cannot name its copy");
    if (sync_error == 0)
        return draft_publish(dir, draft, path_name(path), err);
    io_unlink(dir, draft, 0);
    errno = sync_error;
    return error_sys(err, "cannot make its copy durable");
}

static void publish_batch(struct drafts *drafts, const struct buffer *batch)
{
    HOLD(&drafts->publishing);
    int sync_error = batch->length > 0 && io_sync_filesystem(drafts->root) < 0 ? errno : 0;
    for (size_t at = 0; at < batch->length;) {
        struct error err;
        const char *path = batch->data + at;
        const char *draft = path + strlen(path) + 1;
        at += strlen(path) + strlen(draft) + 2;
        if (publish_one(drafts->root, path, draft, sync_error, &err) < 0)
            drafts->failed(drafts->context, path, &err);
    }
}

static int append(struct drafts *drafts, const char *path, const char *draft, struct buffer *full,
                  struct error *err)
{
    HOLD(&drafts->lock);
    char *record = buffer_extend(&drafts->batch, strlen(path) + strlen(draft) + 2);
    if (!record)
        return error_memory(err);
    memcpy(stpcpy(record, path) + 1, draft, strlen(draft) + 1);
    if (drafts->batch.length >= BATCH_BYTES || clock_steady_ms() - drafts->batch_start > BATCH_MS) {
        *full = drafts->batch;
        drafts->batch = (struct buffer){0};
        drafts->batch_start = clock_steady_ms();
    }
    return 0;
}

int drafts_add(struct drafts *drafts, const char *path, const char *draft, struct error *err)
{
    AUTO_BUFFER full = {0};
    if (append(drafts, path, draft, &full, err) < 0)
        return -1;
    if (full.length > 0)
        publish_batch(drafts, &full);
    return 0;
}

void drafts_finish(struct drafts *drafts)
{
    publish_batch(drafts, &drafts->batch);
    buffer_free(&drafts->batch);
    free(drafts);
}
