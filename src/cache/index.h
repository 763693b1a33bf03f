/* A tree's index: for each path, the version of the source that it was copied from, and in a
 * private tree the local version that matches it. Write-back takes that as its baseline, and keeps
 * its journal in the same database. Changes are kept only by index_commit(). */
#pragma once

#include "base/db.h"
#include "move/entry.h"

#define INDEX_FILE "index"

struct index_row {
    struct entry source; /* mode 0: the shared file system had nothing here */
    struct entry local;  /* mode 0: not recorded */
    int64_t xattrs_hash; /* of a directory; 0 if not known */
    struct buffer storage;
};

/* clang-format off */
#define INDEX_ROW_INIT {.source = ENTRY_NONE, .local = ENTRY_NONE}
/* clang-format on */
void index_row_free(struct index_row *row);
#define AUTO_INDEX_ROW __attribute__((cleanup(index_row_free))) struct index_row

/* `state` is the tree's directory of that name. */
struct db *index_open(int state, struct error *err);
struct tree;
struct db *index_open_tree(const struct tree *tree, struct error *err);
/* Adds the journal's tables, and makes every later commit durable. */
int index_begin_write_back(struct db *index, struct error *err);

int index_commit(struct db *index, struct error *err);
void index_roll_back(struct db *index);

/* Returns 1, or 0 and an empty row. */
int index_get(struct db *index, const char *path, struct index_row *row, struct error *err);
int index_put(struct db *index, const char *path, const struct index_row *row, struct error *err);
int index_drop(struct db *index, const char *path, struct error *err);
/* Adds a few other paths that are recorded with the inode of `local`. */
int index_other_names(struct db *index, const struct entry *local, struct strings *paths,
                      struct error *err);

struct listing;

/* Lists the source's versions, parents before children. */
int index_list(struct db *index, struct listing *listing, struct error *err);
/* The files and the disk space that a private tree holds. */
int index_measure(struct db *index, int64_t *files, int64_t *bytes, struct error *err);

/* A visitor that fills a struct index_row from the columns source, local and xattrs_hash. */
db_visitor index_take_row;
/* A visitor that adds the entry in the first column to a struct listing. */
db_visitor index_list_entry;
/* Decodes one column, which may be empty. The entry's strings live as long as `row`. */
int index_column_entry(struct db_row *row, int column, struct entry *entry, struct error *err);

/* A hash of the attributes of the open directory `fd`; never 0. */
int index_hash_xattrs(int fd, int64_t *hash, struct error *err);
int64_t index_hash_of(const struct buffer *xattrs);
/* The disk space that a cached copy of `entry` takes, with its share of the index. */
int64_t index_footprint(const struct entry *entry);
