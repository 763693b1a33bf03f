/* Who signs requests to S3, and where they go. The sources are the archive's settings, the
 * environment, the AWS files and a command. No metadata service is ever asked. */
#pragma once

#include "config/archives.h"

struct s3_keys {
    char *id;
    char *secret;
    char *token;     /* NULL: none */
    int64_t expires; /* seconds since 1970; 0: never */
};

void s3_keys_free(struct s3_keys *keys);
#define AUTO_S3_KEYS __attribute__((cleanup(s3_keys_free))) struct s3_keys

int s3_keys_find(const struct archive_config *config, struct s3_keys *keys, struct error *err);

/* For the caller to free. *endpoint is left NULL where that means AWS itself. */
int s3_place_find(const struct archive_config *config, char **endpoint, char **region,
                  struct error *err);

/* Reads a time such as 2026-01-31T12:00:00Z. Returns 0 if it is none. */
int64_t s3_parse_time(const char *text);
