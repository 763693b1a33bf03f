/* What s3.c, which reads, lists and removes, shares with s3_upload.c, which writes. */
#pragma once

#include "base/pool.h"
#include "base/token.h"
#include "store/backend.h"
#include "store/s3_client.h"

enum { S3_SENDERS = 6 };

struct s3_store {
    struct store store;
    struct s3_client *client;
    char *prefix; /* "", or it ends with a slash */
    struct pool *senders;
    atomic_bool lacks_conditions;

    pthread_mutex_t lock; /* for these, and for what uploads share with the senders */
    pthread_cond_t part_sent;
    int parts_waiting;
    int spares[S3_SENDERS]; /* memory files of sent parts, reused as new pages cost more */
    int spare_count;
    struct strings unreadable; /* keys */
};

struct s3_upload {
    struct upload upload;
    struct token writer; /* stored with the object, to tell it from another upload's */
    int64_t part_bytes;
    int part; /* a file that holds the part being filled, or -1 */
    int64_t filled;
    char *id; /* "uploadId=ID", escaped; NULL unless a multipart upload is under way */
    struct strings etags;
    int parts_waiting;
    struct first_error failure;
};

/* s3_call() with the store's prefix before the key. `answer` may be NULL. */
int s3_object_call(struct store *store, struct s3_request request, struct s3_answer *answer,
                   struct error *err);

/* The size of parts that fit `bytes` into the number that the provider allows. */
int64_t s3_part_bytes(const struct archive_config *config, int64_t bytes);

int s3_upload_begin(struct upload *upload, struct error *err);
int s3_upload_write(struct upload *upload, const void *bytes, size_t length, struct error *err);
int s3_upload_finish(struct upload *upload, struct error *err);
void s3_upload_end(struct upload *upload);
