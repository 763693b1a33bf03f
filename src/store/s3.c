#include "store/s3.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/s3_sign.h"

#define SCHEME "s3://"

int s3_object_call(struct store *store, struct s3_request request, struct s3_answer *answer,
                   struct error *err)
{
    struct s3_store *self = (struct s3_store *)store;
    AUTO_S3_ANSWER unwanted = {0};
    AUTO_FREE char *key = text_format(err, "%s%s", self->prefix, request.key);
    request.key = key;
    return key ? s3_call(self->client, &request, answer ? answer : &unwanted, err) : -1;
}

static int ensure_bucket(struct s3_store *self, struct error *err)
{
    AUTO_S3_ANSWER answer = {0};
    struct s3_request request = {.method = "HEAD", .key = ""};
    /* Keys that may use only a prefix may not ask about the bucket. */
    if (s3_call(self->client, &request, &answer, err) == 0 || err->code == EACCES)
        return 0;
    if (err->code != ENOENT)
        return -1;
    const char *region = s3_client_region(self->client);
    AUTO_FREE char *place = text_format(err,
                                        "<CreateBucketConfiguration><LocationConstraint>%s"
                                        "</LocationConstraint></CreateBucketConfiguration>",
                                        region);
    request.method = "PUT";
    request.text = strcmp(region, "us-east-1") == 0 ? NULL : place;
    if (!place || s3_call(self->client, &request, &answer, err) < 0)
        return error_wrap(err, "cannot make the bucket");
    return 0;
}

static int open_store(struct store *store, bool creates, struct error *err)
{
    struct s3_store *self = (struct s3_store *)store;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->part_sent, NULL);
    const char *name = store->url + strlen(SCHEME);
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr(".-_", name[length])))
        length++;
    const char *prefix = name + length + (name[length] == '/');
    if (length == 0 || (name[length] && name[length] != '/') || !path_is_plain(prefix))
        return error_set(err, EINVAL, "that is not like s3://bucket/prefix");
    AUTO_FREE char *bucket = text_format(err, "%.*s", (int)length, name);
    if (!bucket || !(self->prefix = text_format(err, "%s%s", prefix, *prefix ? "/" : "")) ||
        !(self->client = s3_client_create(bucket, store->config, err)) ||
        !(self->senders = pool_create(S3_SENDERS, err)))
        return -1;
    return creates ? ensure_bucket(self, err) : 0;
}

static void close_store(struct store *store)
{
    struct s3_store *self = (struct s3_store *)store;
    cleanup_pool(&self->senders);
    while (self->spare_count > 0)
        close(self->spares[--self->spare_count]);
    cleanup_s3_client(&self->client);
    strings_free(&self->unreadable);
    free(self->prefix);
}

static int64_t size_of(struct store *store, const char *key, struct error *err)
{
    AUTO_S3_ANSWER answer = {0};
    if (s3_object_call(store, (struct s3_request){.method = "HEAD", .key = key}, &answer, err) == 0)
        return answer.length < 0 ? error_set(err, EPROTO, "the server gave no size")
                                 : answer.length;
    /* The answer to HEAD has no body, and so no reason. */
    char byte;
    struct error reason;
    struct s3_request request = {.method = "GET", .key = key, .range = &byte, .range_bytes = 1};
    if ((err->code == EACCES || err->code == EPROTO) &&
        s3_object_call(store, request, NULL, &reason) < 0 && reason.code == err->code)
        *err = reason;
    return -1;
}

static int remove_object(struct store *store, const char *key, struct error *err)
{
    struct s3_request request = {.method = "DELETE", .key = key};
    return s3_object_call(store, request, NULL, err) < 0 && err->code != ENOENT ? -1 : 0;
}

/* Calls must come in the order of the names. An empty value adds nothing. */
static void add_parameter(struct buffer *query, const char *name, const char *prefix,
                          const char *value)
{
    if (!*prefix && !*value)
        return;
    buffer_printf(query, "%s%s=", query->length ? "&" : "", name);
    s3_escape(query, prefix, false);
    s3_escape(query, value, false);
}

static int get_page(struct s3_store *self, const struct buffer *query, const char *kind,
                    struct s3_answer *page, struct error *err)
{
    struct s3_request request = {
        .method = "GET", .key = "", .query = query->data, .wants_xml = true};
    if (buffer_check(query, err) < 0 || s3_call(self->client, &request, page, err) < 0)
        return -1;
    if (strcmp(json_text_at(page->xml, ""), kind) != 0)
        return error_set(err, EPROTO, "the server's answer is no listing; check the endpoint");
    return 0;
}

static bool is_serving(struct s3_store *self)
{
    struct error ignored;
    AUTO_BUFFER query = {0};
    AUTO_S3_ANSWER page = {0};
    buffer_add_text(&query, "list-type=2&max-keys=1");
    add_parameter(&query, "prefix", self->prefix, "");
    return get_page(self, &query, "ListBucketResult", &page, &ignored) == 0;
}

static bool is_unreadable(struct s3_store *self, const char *key)
{
    HOLD(&self->lock);
    return strings_contain(&self->unreadable, key);
}

/* A server whose own copy has rotted fails for that object alone. That must not end a recovery, nor
 * cost each file in the pack its own retries. */
static int read_range(struct store *store, const char *key, void *bytes, size_t length,
                      int64_t offset, struct error *err)
{
    struct s3_store *self = (struct s3_store *)store;
    AUTO_S3_ANSWER answer = {0};
    struct s3_request request = {.method = "GET",
                                 .key = key,
                                 .range = bytes,
                                 .range_bytes = length,
                                 .range_offset = offset,
                                 .expects_spoilt = is_unreadable(self, key)};
    if (s3_object_call(store, request, &answer, err) == 0)
        return 0;
    if (!answer.is_spoilt || !is_serving(self))
        return -1;
    HOLD(&self->lock);
    if (!request.expects_spoilt && strings_add(&self->unreadable, key, err) < 0)
        return -1;
    err->code = EIO;
    return error_wrap(err, "the server cannot read it");
}

/* Keeps the marker of the next page. Returns 1 if there is such a page. */
static int turn_page(const struct s3_answer *page, const char *name, char **marker,
                     struct error *err)
{
    const char *next = json_text_at(page->xml, name);
    if (strcmp(json_text_at(page->xml, "IsTruncated"), "true") != 0)
        return 0;
    if (!*next || (*marker && strcmp(*marker, next) == 0))
        return error_set(err, EPROTO, "the server's listing does not advance");
    return text_replace(marker, next, err) < 0 ? -1 : 1;
}

static void unescape(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        char byte = (char)(*text == '+' ? ' ' : *text);
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        buffer_add(out, &byte, 1);
    }
}

static int offer_page(const struct s3_store *self, const json_t *page,
                      const struct store_listing *listing, struct error *err)
{
    const json_t *contents = json_object_get(page, "Contents");
    for (size_t i = 0; i < json_array_size(contents); i++) {
        const json_t *item = json_array_get(contents, i);
        struct store_object object = {.mtime = s3_parse_time(json_text_at(item, "LastModified"))};
        AUTO_BUFFER key = {0};
        if (*json_text_at(page, "EncodingType"))
            unescape(&key, json_text_at(item, "Key"));
        else
            buffer_add_text(&key, json_text_at(item, "Key"));
        if (!text_to_number(json_text_at(item, "Size"), INT64_MAX, &object.size) ||
            !text_starts_with(buffer_text(&key), self->prefix))
            return error_set(err, EPROTO, "the server's listing is malformed");
        object.key = buffer_text(&key) + strlen(self->prefix);
        if (buffer_check(&key, err) < 0 || store_offer(listing, &object, err) < 0)
            return -1;
    }
    return 0;
}

static int list(struct store *store, const struct store_listing *listing, struct error *err)
{
    struct s3_store *self = (struct s3_store *)store;
    AUTO_FREE char *token = NULL;
    for (int more = 1;;) {
        AUTO_BUFFER query = {0};
        AUTO_S3_ANSWER page = {0};
        add_parameter(&query, "continuation-token", "", token ? token : "");
        add_parameter(&query, "encoding-type", "", "url");
        add_parameter(&query, "list-type", "", "2");
        add_parameter(&query, "prefix", self->prefix, listing->prefix);
        if (*listing->after && !token)
            add_parameter(&query, "start-after", self->prefix, listing->after);
        if (get_page(self, &query, "ListBucketResult", &page, err) < 0 ||
            offer_page(self, page.xml, listing, err) < 0)
            return -1;
        if ((more = turn_page(&page, "NextContinuationToken", &token, err)) <= 0)
            return more;
    }
}

static int abort_old(struct s3_store *self, const json_t *upload, const char *folder,
                     int64_t before, struct error *err)
{
    AUTO_BUFFER query = {0};
    AUTO_S3_ANSWER answer = {0};
    const char *key = json_text_at(upload, "Key");
    int64_t begun = s3_parse_time(json_text_at(upload, "Initiated"));
    /* The bucket may be shared. */
    if (begun == 0 || begun > before || !text_starts_with(key, self->prefix) ||
        !path_below(folder, key + strlen(self->prefix)) || !*json_text_at(upload, "UploadId"))
        return 0;
    add_parameter(&query, "uploadId", "", json_text_at(upload, "UploadId"));
    struct s3_request request = {.method = "DELETE", .key = key, .query = query.data};
    if (buffer_check(&query, err) < 0)
        return -1;
    return s3_call(self->client, &request, &answer, err) < 0 && err->code != ENOENT ? -1 : 0;
}

/* It names no prefix, as some servers then want a whole key. */
static int tidy(struct store *store, const char *folder, int64_t before, struct error *err)
{
    struct s3_store *self = (struct s3_store *)store;
    AUTO_FREE char *key = NULL;
    AUTO_FREE char *id = NULL;
    for (int more = 1;;) {
        AUTO_BUFFER query = {0};
        AUTO_S3_ANSWER page = {0};
        add_parameter(&query, "key-marker", "", key ? key : "");
        add_parameter(&query, "upload-id-marker", "", id ? id : "");
        buffer_add_text(&query, query.length ? "&uploads=" : "uploads=");
        if (get_page(self, &query, "ListMultipartUploadsResult", &page, err) < 0)
            return err->code == ENOSYS || err->code == EACCES ? 0 : -1;
        const json_t *uploads = json_object_get(page.xml, "Upload");
        for (size_t i = 0; i < json_array_size(uploads); i++)
            if (abort_old(self, json_array_get(uploads, i), folder, before, err) < 0)
                return -1;
        if ((more = turn_page(&page, "NextUploadIdMarker", &id, err)) <= 0)
            return more;
        if (text_replace(&key, json_text_at(page.xml, "NextKeyMarker"), err) < 0)
            return -1;
    }
}

const struct store_ops store_s3_ops = {
    .scheme = SCHEME,
    .store_bytes = sizeof(struct s3_store),
    .upload_bytes = sizeof(struct s3_upload),
    .recalls_when_read = true,
    .open = open_store,
    .close = close_store,
    .size = size_of,
    .list = list,
    .remove = remove_object,
    .tidy = tidy,
    .read = read_range,
    .begin = s3_upload_begin,
    .write = s3_upload_write,
    .finish = s3_upload_finish,
    .end = s3_upload_end,
};
