/* AWS Signature Version 4. libcurl's own is wrong for S3 before 8.9. */
#pragma once

#include "base/buffer.h"
#include "store/s3_account.h"

struct sha256_text {
    char text[65];
};

/* Of the first `length` bytes of `fd`. */
int s3_hash_file(int fd, int64_t length, struct sha256_text *hash, struct error *err);
struct sha256_text s3_hash(const void *bytes, size_t length);

/* Appends `text` with all but unreserved characters, and slashes if asked, as %XX. */
void s3_escape(struct buffer *out, const char *text, bool keeps_slashes);

struct s3_signing {
    const struct s3_keys *keys;
    const char *region;
    int64_t time; /* seconds since 1970 */
    const char *method;
    const char *path;  /* escaped */
    const char *query; /* escaped, and sorted by name */
    const char *payload_hash;
};

/* `headers` are "name:value", with names in lower case and "host" among them. Adds the rest. */
int s3_sign(const struct s3_signing *signing, struct strings *headers, struct error *err);
