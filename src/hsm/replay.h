/* Brings an archive's index up to date with its manifests. */
#pragma once

#include "hsm/archive.h"

int replay_load_position(struct archive *archive, struct error *err);
int replay_save_position(struct archive *archive, struct error *err);

/* The number of the newest manifest, or 0 if there is none from the index's position on. */
int64_t replay_find_last(struct archive *archive, struct error *err);
/* Needs the lock. What cannot be read is reported, and counted in `position.lost`. */
int replay_catch_up(struct archive *archive, struct error *err);
int replay_record(struct archive *archive, enum record_type type, const struct db_value *columns,
                  struct error *err);
