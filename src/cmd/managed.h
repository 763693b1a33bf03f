/* The configured file system and its catalog, as a subcommand opens them. */
#pragma once

#include "catalog/totals.h"
#include "cmd/cli.h"

struct managed {
    struct config *config;
    struct catalog *catalog;
    struct fs *fs; /* NULL for CATALOG_READ, which works while it is not mounted */
};

void managed_close(struct managed *managed);
#define AUTO_MANAGED __attribute__((cleanup(managed_close))) struct managed

/* Leaves the catalog's files and any directory archives out of the tree. Returns 0, or prints why
 * not and returns the exit status. */
int managed_open(const struct cli *cli, enum catalog_access access, struct managed *managed);

/* managed_open() to read, with a warning if the catalog may lack part of the tree. */
int managed_open_to_answer(const struct cli *cli, struct managed *managed,
                           struct catalog_freshness *freshness);

/* Appends `below`, a relative path that may be "", to the path in `out`. */
void managed_extend_path(struct buffer *out, const char *below);

/* clang-format off */
#define MANAGED_FILTER_OPTIONS                                                      \
    {"user", required_argument, NULL, 'U'}, {"group", required_argument, NULL, 'G'}, \
    {"state", required_argument, NULL, 'S'}, {"projid", required_argument, NULL, 'P'}, \
    {"ost", required_argument, NULL, 'O'}, {"pool", required_argument, NULL, 'L'}
/* clang-format on */

/* Narrows `filter` if `option` is one of those. Exits with EXIT_USAGE if its value is bad. */
void managed_filter_option(const struct cli *cli, int option, struct catalog_filter *filter);

/* The type of `mode` as find's letter, and as a word. */
char managed_type_letter(uint64_t mode);
const char *managed_type_name(uint64_t mode);
