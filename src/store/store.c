#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "store/backend.h"

struct download {
    struct store *store;
    char *key;
    pthread_mutex_t lock;
    int fd;
    struct first_error failure; /* so that a fetch that failed is not repeated for each read */
};

static void *allocate(size_t bytes, struct error *err)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        error_memory(err);
    return memory;
}

struct store *store_open(const char *url, const struct archive_config *config, bool creates,
                         struct error *err)
{
    const struct store_ops *const kinds[] = {&store_dir_ops, &store_command_ops, &store_s3_ops};
    const struct store_ops *ops = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        ops = text_starts_with(url, kinds[i]->scheme) ? kinds[i] : ops;
    if (!ops) {
        error_set(err, EINVAL, "'%s' is not an absolute path, s3://bucket/prefix or command:prefix",
                  url);
        return NULL;
    }
    AUTO_FREE char *own_url = text_format(err, "%s", url);
    AUTO(store) store = own_url ? allocate(ops->store_bytes, err) : NULL;
    if (!store)
        return NULL;
    for (size_t end = strlen(url); end > strlen(ops->scheme) && url[end - 1] == '/';)
        own_url[--end] = '\0';
    *store = (struct store){ops, config, TAKE(own_url)};
    if (ops->open(store, creates, err) < 0) {
        error_wrap(err, "%s", store->url);
        return NULL;
    }
    return TAKE(store);
}

void store_close(struct store *store)
{
    if (store->ops->close)
        store->ops->close(store);
    free(store->url);
    free(store);
}

const char *store_url(const struct store *store)
{
    return store->url;
}

static int failed(const struct store *store, const char *key, struct error *err)
{
    bool is_full = err->code == ENOSPC || err->code == EDQUOT;
    return error_wrap(err, "%s%s%s%s", is_full ? "no room for " : "", store->url, *key ? "/" : "",
                      key);
}

static int check_key(const char *key, struct error *err)
{
    return *key && path_is_plain(key) ? 0 : error_set(err, EINVAL, "that is not a plain name");
}

int64_t store_size(struct store *store, const char *key, struct error *err)
{
    int64_t size = check_key(key, err) < 0 ? -1 : store->ops->size(store, key, err);
    return size < 0 ? failed(store, key, err) : size;
}

int store_offer(const struct store_listing *listing, const struct store_object *object,
                struct error *err)
{
    if (!text_starts_with(object->key, listing->prefix) || strcmp(object->key, listing->after) <= 0)
        return 0;
    return listing->visit(listing->context, object, err) < 0 ? -1 : 0;
}

int store_list(struct store *store, const char *folder, const char *after, store_visitor *visit,
               void *context, struct error *err)
{
    AUTO_FREE char *prefix = text_format(err, "%s%s", folder, *folder ? "/" : "");
    struct store_listing listing = {prefix, after, visit, context};
    if (!prefix || (*folder && check_key(folder, err) < 0) ||
        store->ops->list(store, &listing, err) < 0)
        return failed(store, folder, err);
    return 0;
}

int store_remove(struct store *store, const char *key, struct error *err)
{
    if (check_key(key, err) < 0 || store->ops->remove(store, key, err) < 0)
        return failed(store, key, err);
    return 0;
}

int store_tidy(struct store *store, const char *folder, int64_t before, struct error *err)
{
    if (check_key(folder, err) < 0 || store->ops->tidy(store, folder, before, err) < 0)
        return failed(store, folder, err);
    return 0;
}

static struct upload *begin(struct store *store, const char *key, int64_t most_bytes, bool is_pack,
                            struct error *err)
{
    AUTO_FREE char *own_key = check_key(key, err) < 0 ? NULL : text_format(err, "%s", key);
    AUTO(upload) upload = own_key ? allocate(store->ops->upload_bytes, err) : NULL;
    if (upload)
        *upload = (struct upload){store, TAKE(own_key), most_bytes, is_pack};
    if (!upload || store->ops->begin(upload, err) < 0) {
        failed(store, key, err);
        return NULL;
    }
    return TAKE(upload);
}

struct upload *upload_begin(struct store *store, const char *key, int64_t most_bytes,
                            struct error *err)
{
    return begin(store, key, most_bytes, true, err);
}

int upload_write(struct upload *upload, const void *bytes, size_t length, struct error *err)
{
    if (length > 0 && upload->store->ops->write(upload, bytes, length, err) < 0)
        return failed(upload->store, upload->key, err);
    return 0;
}

int upload_finish(struct upload *upload, struct error *err)
{
    return upload->store->ops->finish(upload, err) < 0 ? failed(upload->store, upload->key, err)
                                                       : 0;
}

void upload_close(struct upload *upload)
{
    upload->store->ops->end(upload);
    free(upload->key);
    free(upload);
}

int store_put(struct store *store, const char *key, const struct buffer *content, struct error *err)
{
    if (buffer_check(content, err) < 0)
        return -1;
    AUTO(upload) upload = begin(store, key, (int64_t)content->length, false, err);
    if (!upload || upload_write(upload, content->data, content->length, err) < 0)
        return -1;
    return upload_finish(upload, err);
}

static int get(struct store *store, const char *key, size_t limit, struct buffer *out,
               struct error *err)
{
    if (store->ops->fetch) {
        AUTO_FD int fd = store->ops->fetch(store, key, err);
        return fd < 0 ? -1 : file_read_fd(fd, limit, out, err);
    }
    int64_t size = store->ops->size(store, key, err);
    if (size <= 0)
        return (int)size;
    if ((size_t)size > limit)
        return error_set(err, EFBIG, "it is larger than the limit of %zu bytes", limit);
    char *bytes = buffer_extend(out, (size_t)size);
    return bytes ? store->ops->read(store, key, bytes, (size_t)size, 0, err) : error_memory(err);
}

int store_get(struct store *store, const char *key, size_t limit, struct buffer *out,
              struct error *err)
{
    return check_key(key, err) < 0 || get(store, key, limit, out, err) < 0 ? failed(store, key, err)
                                                                           : 0;
}

struct download *download_open(struct store *store, const char *key, struct error *err)
{
    AUTO(download) download = allocate(sizeof(*download), err);
    if (!download)
        return NULL;
    download->store = store;
    download->fd = -1;
    pthread_mutex_init(&download->lock, NULL);
    return (download->key = text_format(err, "%s", key)) ? TAKE(download) : NULL;
}

static int fetch_once(struct download *download, struct error *err)
{
    HOLD(&download->lock);
    if (download->fd < 0 && !download->failure.claimed &&
        (download->fd = download->store->ops->fetch(download->store, download->key, err)) < 0)
        first_error_keep(&download->failure, err);
    return first_error_get(&download->failure, err);
}

static int read_range(struct download *download, void *bytes, size_t length, int64_t offset,
                      struct error *err)
{
    struct store *store = download->store;
    if (store->ops->read)
        return store->ops->read(store, download->key, bytes, length, offset, err);
    if (fetch_once(download, err) < 0)
        return -1;
    ssize_t got = io_read_at(download->fd, bytes, length, offset);
    if (got < 0)
        return error_sys(err, "cannot read it");
    return (size_t)got < length ? error_set(err, ENODATA, "it is truncated") : 0;
}

int download_read(struct download *download, void *bytes, size_t length, int64_t offset,
                  struct error *err)
{
    if (check_key(download->key, err) < 0 ||
        (length > 0 && read_range(download, bytes, length, offset, err) < 0))
        return failed(download->store, download->key, err);
    return 0;
}

void download_close(struct download *download)
{
    close_fd(&download->fd);
    free(download->key);
    free(download);
}
