/* Signed requests to one bucket, repeated with back-off while that may help. Safe to share between
 * threads. Redirects are not followed. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "config/archives.h"

struct s3_client;

struct s3_client *s3_client_create(const char *bucket, const struct archive_config *config,
                                   struct error *err);
void s3_client_destroy(struct s3_client *client);
DEFINE_AUTO(s3_client, s3_client_destroy)

const char *s3_client_region(const struct s3_client *client);

struct s3_request {
    const char *method;
    const char *key;        /* "" for the bucket */
    const char *query;      /* escaped and sorted, or NULL */
    const char *headers[4]; /* "name:value" in lower case; any may be NULL */

    /* The body is `text`, or else the first `file_bytes` of `file`. */
    const char *text;
    int file;
    int64_t file_bytes;

    /* If set, that range of the object is read into `range`. */
    char *range;
    size_t range_bytes;
    int64_t range_offset;
    bool wants_xml;
    bool expects_spoilt; /* so such an answer is final */
};

struct s3_answer {
    json_t *xml; /* see s3_xml_parse() */
    int64_t length;
    char etag[160];
    char writer[40]; /* x-amz-meta-writer */
    bool is_spoilt;  /* the server began, and failed by itself: it is not just busy or away */
};

void s3_answer_free(struct s3_answer *answer);
#define AUTO_S3_ANSWER __attribute__((cleanup(s3_answer_free))) struct s3_answer

/* Besides the codes of store.h: EEXIST if a condition failed, ENXIO if the bucket is missing, and
 * ENOSYS if the server lacks a feature. */
int s3_call(struct s3_client *client, const struct s3_request *request, struct s3_answer *answer,
            struct error *err);
