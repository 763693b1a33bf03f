/* The configured file system and its catalog, as a subcommand opens them. */
#pragma once

#include "catalog/catalog.h"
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
