/* The catalog's rows as structs. Only src/catalog includes this, and holds the catalog's lock
 * for each function that does not say that it takes it. */
#pragma once

#include "base/pool.h"
#include "catalog/backend.h"
#include "catalog/tally.h"

/* Parents that are not entries; see sqlite.sql. */
enum { ABOVE_ROOT = 0, LIMBO = -1 };
/* No scan goes this deep, but moves can stack what scans have entered without end. Nothing follows
 * the catalog further, so that no user can overflow a stack. */
enum { MOST_ANCESTORS = 2 * LIMIT_TREE_DEPTH };
enum { ENTRY_COLUMNS = 26, PAGE_ROWS = 256 };

struct catalog {
    const struct catalog_backend *backend;
    struct connection connection;
    pthread_mutex_t lock;

    /* The open transaction, which catalog/edit.h keeps. */
    bool may_write;
    int64_t began_ms; /* 0: there is none */
    int64_t last_key;
    struct tally directories, owners, ages; /* changes that the tables do not have yet */
    struct first_error failure;
};

/* An entry and, if it came from a statement about names, one of them. */
struct row {
    struct catalog_item item; /* `entry.path` is the name alone, and `parent` is not set */
    int64_t names;
    int64_t parent;
};

/* Rows with their strings. Zeroed, it is empty. */
struct page {
    struct row *rows;
    size_t count;
    struct buffer storage;
    struct buffer text;
};

void page_free(struct page *page);
#define AUTO_PAGE __attribute__((cleanup(page_free))) struct page

/* Returns the number of rows that it gave. */
int rows_run(struct catalog *catalog, const char *statement, const struct db_value *args,
             backend_visitor *visit, void *context, struct error *err);
int rows_run_each(struct catalog *catalog, const char *statement, const struct db_each *each,
                  struct error *err);
/* Runs a change without waiting for a server: its failure may be that of a later statement. */
int rows_write(struct catalog *catalog, const char *statement, const struct db_value *args,
               struct error *err);
/* Reads the first `count` columns of a statement's only row, or zeroes. Returns 1 or 0. */
int rows_numbers(struct catalog *catalog, const char *statement, const struct db_value *args,
                 uint64_t *numbers, size_t count, struct error *err);
/* Replaces `page` by the rows of a statement, and returns how many. `args` may point into it. */
int rows_fetch(struct catalog *catalog, const char *statement, const struct db_value *args,
               struct page *page, struct error *err);
/* An entry's columns, which point into the row. */
void rows_encode(const struct row *row, struct db_value columns[ENTRY_COLUMNS]);
/* A hash of all that a scan compares. */
int64_t rows_digest(struct fs_id id, const struct entry *entry, const char *traits);
/* Reads an entry's columns, but for its strings. */
void rows_decode(const struct db_value *columns, struct row *row);

/* These replace `page` by the next few rows, or by the first if it is empty. Return how many. */
int rows_next_names(struct catalog *catalog, int64_t key, struct page *page, struct error *err);
/* Of a directory's children. It takes the lock. */
int rows_page(struct catalog *catalog, const char *statement, int64_t parent, struct page *page,
              struct error *err);

/* These fetch one row and return 1, or return 0. */
int rows_by_id(struct catalog *catalog, struct fs_id id, struct page *page, struct error *err);
int rows_by_name(struct catalog *catalog, int64_t parent, const char *name, struct page *page,
                 struct error *err);
int rows_by_path(struct catalog *catalog, const char *path, struct page *page, struct error *err);
/* Takes the lock, and fetches the whole item at `path`, or fails with ENOENT. */
int rows_require(struct catalog *catalog, const char *path, struct page *page, struct error *err);

/* The id of the entry `key`, or zero if there is none. */
int rows_id_of(struct catalog *catalog, int64_t key, struct fs_id *id, struct error *err);
/* The parent of the directory `key`, and unless `name` is NULL its name, appended. Returns 1, or 0
 * if it has none. */
int rows_parent_of(struct catalog *catalog, int64_t key, int64_t *parent, struct buffer *name,
                   struct error *err);
/* Sets `path` to that of `name` in `parent`. Returns 1 if that is in the tree, or 0 if it is in
 * limbo and this is where it was, or if it is too deep and this is its end. */
int rows_path(struct catalog *catalog, int64_t parent, const char *name, struct buffer *path,
              struct error *err);
/* Takes the lock, and makes `item` from a row that has a name, with its path kept in `path`.
 * Returns 1, or 0 if it is in limbo. */
int rows_locate(struct catalog *catalog, const struct row *row, struct buffer *path,
                struct catalog_item *item, struct error *err);
