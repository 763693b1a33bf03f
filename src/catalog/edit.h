/* Every change to the catalog's rows. Only src/catalog includes this, and holds the lock.
 *
 * 1. `names` is the number of an entry's names. It is in the owners' and ages' sums unless that
 *    is 0, and each name is in the sums of all the directories above it.
 * 2. Changes to sums gather in memory, and reach their tables before each commit. A directory's
 *    go to the ancestors that it has by then, so moving it moves only what its table row says.
 * 3. After any error the transaction is rolled back, and no other starts.
 *
 * Each function takes the row as the catalog has it, and keeps it so. */
#pragma once

#include "catalog/rows.h"

/* The columns of `directories`, and the first of them for `owners` and `ages`. */
enum { SUM_COUNT, SUM_SIZE, SUM_BLOCKS, SUM_LINKED, SUM_CHILDREN, SUM_CHILD_SIZE };

/* Comes before each series of changes. Starts a transaction unless one is open. */
int edit_begin(struct catalog *catalog, struct error *err);
/* Comes after it, with its result, and returns that or its own failure. It commits if `is_last`,
 * or if the transaction has been open for long. */
int edit_end(struct catalog *catalog, int result, bool is_last, struct error *err);

/* Adds entries with their first names, and sets their keys: to 0 where the id is known. */
int edit_create(struct catalog *catalog, struct row *rows, size_t count, struct error *err);
/* Gives `row` these attributes and this hint, and stores the traits that it has. */
int edit_change(struct catalog *catalog, struct row *row, const struct entry *entry,
                const struct catalog_hsm *hsm, struct error *err);
/* No entry may have that id yet. */
int edit_change_id(struct catalog *catalog, struct row *row, struct fs_id id, struct error *err);
int edit_link(struct catalog *catalog, struct row *row, int64_t parent, const char *name,
              struct error *err);
/* Removes a name, and records its departure. With its last name an entry goes too, so a directory
 * must be empty by then. */
int edit_unlink(struct catalog *catalog, struct row *row, int64_t parent, const char *name,
                struct error *err);

/* Marks a directory as unlisted (catalog/track.h), as each is when it is added. */
int edit_doubt(struct catalog *catalog, int64_t key, struct error *err);

/* Whether du must watch for other names of it. */
bool edit_is_linked(const struct entry *entry);
/* What one entry adds to `owners`, and if it is a regular file, to `ages` for a clock. */
struct tally_row edit_owner_sums(const struct catalog_item *item);
struct tally_row edit_age_sums(const struct entry *entry, int clock);
