/* The `archive` blocks of millrace.conf, of which a site may have several. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "config/blocks.h"

/* Durations are in milliseconds. Text that has no default is NULL unless it was set. */
struct archive_config {
    int64_t id;
    char *url;
    int64_t pack_size;
    bool compress;
    int64_t keep;
    int64_t grace;

    bool offline;
    char *index_url;
    int64_t recall_budget;
    char *recall_command;
    char *confirm_command;

    char *put_command;
    char *get_command;
    char *remove_command;
    char *list_command;
    int64_t timeout;

    char *endpoint;
    char *region;
    char *addressing;
    char *profile;
    char *credentials_command;
    char *storage_class;
    int64_t part_size;
    int64_t max_parts;
    int64_t retries;

    struct archive_config *next;
};

/* An archive with the defaults, id 1 among them. `url` may be NULL. */
struct archive_config *archive_config_create(const char *url, struct error *err);
/* Frees those that follow it too. */
void archive_config_free(struct archive_config *archive);
DEFINE_AUTO(archive_config, archive_config_free)

int archive_config_set(struct archive_config *archive, const char *name, const char *value,
                       struct error *err);
/* Whether its settings fit together. */
int archive_config_check(const struct archive_config *archive, struct error *err);

/* Adds the archive that `block` describes to the end of *list. Errors start with `file`:line. */
int archive_config_read(const char *file, const struct block *block, struct archive_config **list,
                        struct error *err);
/* An `id` of 0 means the first. */
const struct archive_config *archive_config_find(const struct archive_config *list, int64_t id,
                                                 struct error *err);
