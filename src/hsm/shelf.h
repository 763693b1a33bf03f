/* Keeps the archives open for a daemon that is asked about one file at a time. A shelf is one
 * opening of one archive: it is never brought up to date, but replaced while others still use it.
 * Safe to share between threads. */
#pragma once

#include "hsm/vetting.h"

struct shelves;
struct shelf;

/* Each shelf has the tree open too. None is handed out after `life_ms`. */
struct shelves *shelves_create(const struct config *config, int64_t life_ms, struct error *err);
/* Every shelf must have been put back. */
void shelves_destroy(struct shelves *shelves);
DEFINE_AUTO(shelves, shelves_destroy)
/* To be called now and then: closes what has not been used for a while. */
void shelves_tidy(struct shelves *shelves);

struct shelf *shelf_take(struct shelves *shelves, int64_t archive_id, struct error *err);
void shelf_put_back(struct shelf *shelf);
DEFINE_AUTO(shelf, shelf_put_back)
/* The next shelf_take() opens the archive anew. */
void shelf_retire(struct shelf *shelf);

struct vetting *shelf_vetting(struct shelf *shelf);
/* Returns 1 if its index has all that has been committed, on any host. */
int shelf_is_current(struct shelf *shelf, struct error *err);
/* Writes the marker's version to the empty file `fd`, as fetched_write() does. `own` lends only its
 * mover and its budget. The last few packs stay open, so a tape is read once for all their files.
 */
int shelf_write(struct shelf *shelf, const struct fs_marker *marker, int fd, struct hsm *own,
                struct error *err);
