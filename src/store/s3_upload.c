/* An object that fits one part is sent in one request. Otherwise each part is sent by another
 * thread as soon as it is full. */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "store/s3.h"
#include "store/s3_sign.h"

enum { PART_IN_MEMORY_BYTES = 32 << 20 };

struct part {
    struct s3_upload *upload;
    size_t number;
    int fd;
    int64_t length;
};

static struct s3_store *store_of(const struct s3_upload *self)
{
    return (struct s3_store *)self->upload.store;
}

int64_t s3_part_bytes(const struct archive_config *config, int64_t bytes)
{
    return MAX(config->part_size, roundup(howmany(bytes, config->max_parts), 1 << 20));
}

int s3_upload_begin(struct upload *upload, struct error *err)
{
    struct s3_upload *self = (struct s3_upload *)upload;
    self->part = -1;
    self->writer = token_random();
    self->part_bytes = s3_part_bytes(upload->store->config, upload->most_bytes);
    if (self->part_bytes > INT64_C(5) << 30)
        return error_set(err, EFBIG, "it would need more than max_parts (%d) parts of 5 GiB",
                         (int)upload->store->config->max_parts);
    return 0;
}

/* Makes the request that creates the object, or begins to. */
static int create(struct s3_upload *self, struct s3_request request, struct s3_answer *answer,
                  struct error *err)
{
    const char *class = self->upload.is_pack ? self->upload.store->config->storage_class : NULL;
    AUTO_FREE char *writer = text_format(err, "x-amz-meta-writer:%s", self->writer.text);
    AUTO_FREE char *storage = class ? text_format(err, "x-amz-storage-class:%s", class) : NULL;
    request.headers[1] = writer;
    request.headers[2] = storage;
    if (!writer || (class && !storage))
        return -1;
    return s3_object_call(self->upload.store, request, answer, err);
}

static int begin_parts(struct s3_upload *self, struct error *err)
{
    AUTO_S3_ANSWER answer = {0};
    AUTO_BUFFER id = {0};
    struct s3_request request = {"POST", self->upload.key, "uploads=", .wants_xml = true};
    if (create(self, request, &answer, err) < 0)
        return -1;
    if (!*json_text_at(answer.xml, "UploadId"))
        return error_set(err, EPROTO, "the server gave no upload id");
    buffer_add_text(&id, "uploadId=");
    s3_escape(&id, json_text_at(answer.xml, "UploadId"), false);
    return (self->id = buffer_take(&id, err)) ? 0 : -1;
}

static void send_part(void *task)
{
    AUTO_FREE struct part *part = task;
    struct s3_upload *self = part->upload;
    struct s3_store *store = store_of(self);
    struct error err;
    AUTO_S3_ANSWER answer = {0};
    AUTO_FREE char *query = text_format(&err, "partNumber=%zu&%s", part->number, self->id);
    struct s3_request request = {"PUT", self->upload.key, query, .file = part->fd,
                                 .file_bytes = part->length};
    if (!query ||
        (!self->failure.claimed && s3_object_call(&store->store, request, &answer, &err) < 0))
        first_error_keep(&self->failure, &err);

    HOLD(&store->lock);
    if (self->part_bytes <= PART_IN_MEMORY_BYTES && store->spare_count < S3_SENDERS)
        store->spares[store->spare_count++] = take_fd(&part->fd);
    close_fd(&part->fd);
    if (text_replace(&self->etags.items[part->number - 1], answer.etag, &err) < 0)
        first_error_keep(&self->failure, &err);
    self->parts_waiting--;
    store->parts_waiting--;
    pthread_cond_broadcast(&store->part_sent);
}

static int await_parts(struct s3_upload *self, struct error *err)
{
    struct s3_store *store = store_of(self);
    HOLD(&store->lock);
    while (self->parts_waiting > 0)
        pthread_cond_wait(&store->part_sent, &store->lock);
    return first_error_get(&self->failure, err);
}

/* Waits for a sender, which bounds the memory in parts. */
static int book_part(struct s3_upload *self, struct error *err)
{
    struct s3_store *store = store_of(self);
    HOLD(&store->lock);
    while (store->parts_waiting >= S3_SENDERS)
        pthread_cond_wait(&store->part_sent, &store->lock);
    if (strings_add(&self->etags, "", err) < 0)
        return -1;
    store->parts_waiting++;
    self->parts_waiting++;
    return 0;
}

static int hand_off(struct s3_upload *self, struct error *err)
{
    if (self->failure.claimed)
        return await_parts(self, err);
    AUTO_FREE struct part *part = malloc(sizeof(*part));
    if (!part)
        return error_memory(err);
    if ((!self->id && begin_parts(self, err) < 0) || book_part(self, err) < 0)
        return -1;
    *part = (struct part){self, self->etags.count, take_fd(&self->part), self->filled};
    self->filled = 0;
    pool_submit(store_of(self)->senders, send_part, TAKE(part));
    return 0;
}

static int open_part(struct s3_upload *self, struct error *err)
{
    struct s3_store *store = store_of(self);
    if (self->part_bytes > PART_IN_MEMORY_BYTES)
        return file_scratch(err);
    HOLD(&store->lock);
    return store->spare_count > 0 ? store->spares[--store->spare_count]
                                  : memfd_create("part", MFD_CLOEXEC);
}

int s3_upload_write(struct upload *upload, const void *bytes, size_t length, struct error *err)
{
    struct s3_upload *self = (struct s3_upload *)upload;
    for (size_t done = 0, piece; done < length; done += piece) {
        if (self->filled == self->part_bytes && hand_off(self, err) < 0)
            return -1;
        if (self->part < 0)
            self->part = open_part(self, err);
        piece = MIN(length - done, (size_t)(self->part_bytes - self->filled));
        if (self->part < 0 ||
            io_write_at(self->part, (const char *)bytes + done, piece, self->filled) < 0)
            return error_sys(err, "cannot keep a part in a temporary file");
        self->filled += (int64_t)piece;
    }
    return 0;
}

static void list_parts(const struct s3_upload *self, struct buffer *xml)
{
    buffer_add_text(xml, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < self->etags.count; i++) {
        buffer_printf(xml, "<Part><PartNumber>%zu</PartNumber><ETag>", i + 1);
        for (const char *at = self->etags.items[i]; *at; at++)
            buffer_printf(xml, strchr("<>&", *at) ? "&#%d;" : "%c", *at);
        buffer_add_text(xml, "</ETag></Part>");
    }
    buffer_add_text(xml, "</CompleteMultipartUpload>");
}

static int publish(struct s3_upload *self, struct error *err)
{
    const char *condition = store_of(self)->lacks_conditions ? NULL : "if-none-match:*";
    struct s3_request request = {"PUT", self->upload.key, .headers = {condition}};
    if (!self->id) {
        request.file = self->part;
        request.file_bytes = self->filled;
        return create(self, request, NULL, err);
    }
    AUTO_BUFFER xml = {0};
    list_parts(self, &xml);
    request.method = "POST";
    request.query = self->id;
    request.text = xml.data;
    request.wants_xml = true;
    return buffer_check(&xml, err) < 0 ? -1
                                       : s3_object_call(self->upload.store, request, NULL, err);
}

/* Returns 1 if the object is there and this upload made it, and 0 if it is not there. */
static int look(const struct s3_upload *self, struct error *err)
{
    AUTO_S3_ANSWER answer = {0};
    struct s3_request request = {.method = "HEAD", .key = self->upload.key};
    if (s3_object_call(self->upload.store, request, &answer, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    return strcmp(answer.writer, self->writer.text) == 0
               ? 1
               : error_set(err, EEXIST, "it exists already");
}

int s3_upload_finish(struct upload *upload, struct error *err)
{
    struct s3_upload *self = (struct s3_upload *)upload;
    struct error ignored;
    /* Some servers ignore the condition, so look first. */
    if ((self->id && (hand_off(self, err) < 0 || await_parts(self, err) < 0)) ||
        look(self, err) < 0)
        return -1;
    int result = publish(self, err);
    if (result < 0 && err->code == ENOSYS) {
        store_of(self)->lacks_conditions = true;
        result = publish(self, err);
    }
    /* A request whose answer was lost has been repeated, and has met its own result. */
    if (result < 0 && !((err->code == EEXIST || err->code == ENOENT) && look(self, &ignored) == 1))
        return -1;
    free(TAKE(self->id));
    return 0;
}

void s3_upload_end(struct upload *upload)
{
    struct s3_upload *self = (struct s3_upload *)upload;
    struct error err;
    bool is_reachable = await_parts(self, &err) == 0 || err.code != EHOSTUNREACH;
    struct s3_request request = {"DELETE", upload->key, .query = self->id};
    if (self->id && is_reachable)
        s3_object_call(upload->store, request, NULL, &err);
    close_fd(&self->part);
    strings_free(&self->etags);
    free(self->id);
}
