/* The archives of lustre { posix_archives }, which lhsmtool_posix wrote and millraced only restores
 * from. Safe to share between threads. */
#pragma once

#include "config/config.h"
#include "copytool/plain.h"

struct legacy;

/* There may be none. `stop` is as in struct plain_archive, and may be NULL. */
struct legacy *legacy_open(const struct config *config, const atomic_bool *stop, struct error *err);
void legacy_close(struct legacy *legacy);
DEFINE_AUTO(legacy, legacy_close)

/* Appends, as ints, the ids that none of millrace's own archives is served under. */
void legacy_add_ids(const struct legacy *legacy, struct buffer *ids);

/* Does the action, ends it and returns true, if it is for one of these. Under an id that millrace
 * has too, that is a restore of a file without its marker. It logs a failure. */
bool legacy_serve(const struct legacy *legacy, const struct lustre *lustre,
                  struct lustre_action *action);
