/* The catalog's sums. A file with several names counts once.
 *
 * Those of directories, and of the whole tree by owner, state, size and age, are stored, and cost
 * the same however many entries there are. Other questions take a catalog_search(). */
#pragma once

#include "catalog/catalog.h"

struct catalog_sum {
    uint64_t count;
    uint64_t size;
    uint64_t blocks; /* of 512 bytes */
};

struct catalog_freshness {
    int64_t scanned_at; /* when the last whole scan began, in seconds since 1970; 0: never */
    int64_t failures;   /* what that scan could not read */
};

int catalog_freshness(struct catalog *catalog, struct catalog_freshness *freshness,
                      struct error *err);

enum catalog_grouping {
    CATALOG_BY_USER,
    CATALOG_BY_GROUP,
    CATALOG_BY_TYPE,  /* mode & S_IFMT */
    CATALOG_BY_STATE, /* of regular files, as are those below */
    CATALOG_BY_SIZE,  /* how many bits the size has */
    CATALOG_BY_MTIME, /* whole days since 1970 */
    CATALOG_BY_ATIME,
    CATALOG_BY_PROJECT, /* on Lustre, of directories too; these two are never stored */
    CATALOG_BY_OST,     /* a file is counted on each of its OSTs, with an even share of its bytes */
};

typedef int catalog_sum_visitor(void *context, int64_t key, const struct catalog_sum *sum,
                                struct error *err);

/* Visits the sums of what is at or below `path` and passes `filter`, by rising key. */
int catalog_sums(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                 enum catalog_grouping grouping, catalog_sum_visitor *visit, void *context,
                 struct error *err);

/* How many names are directly in a directory, and the size of those that are not directories. */
int catalog_children(struct catalog *catalog, const struct catalog_item *directory,
                     struct catalog_sum *sum, struct error *err);

/* The stored sum of all that is below a directory. Files with several names are in its count, and
 * in *linked, but not in its size. */
int catalog_below(struct catalog *catalog, int64_t directory_key, struct catalog_sum *sum,
                  uint64_t *linked, struct error *err);

enum catalog_ranking { CATALOG_LARGEST_FILES, CATALOG_LARGEST_DIRS, CATALOG_FULLEST_DIRS };

/* Visits the first `limit`, in order. Directories are ranked by catalog_children(). */
int catalog_top(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                enum catalog_ranking ranking, size_t limit, catalog_visitor *visit, void *context,
                struct error *err);

/* What du(1) works out, over one or more paths. Nothing is counted under two of them. */
struct catalog_du;

struct catalog_du_options {
    struct catalog_filter filter;
    int max_depth;    /* of what is visited, below each path */
    bool shows_files; /* and not only directories */
    /* Gets each directory after what is in it. */
    int (*visit)(void *context, const char *path, const struct catalog_sum *sum, struct error *err);
    void *context;
};

struct catalog_du *catalog_du_create(struct catalog *catalog,
                                     const struct catalog_du_options *options, struct error *err);
void catalog_du_destroy(struct catalog_du *du);
DEFINE_AUTO(catalog_du, catalog_du_destroy)

/* Visits `path` and what is below it, and adds its sum to `total`. */
int catalog_du_add(struct catalog_du *du, const char *path, struct catalog_sum *total,
                   struct error *err);
