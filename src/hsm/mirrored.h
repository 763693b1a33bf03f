/* The manifests that are copied to the packs' place when an archive has an index_url. They are all
 * that shows whose packs those are. */
#pragma once

#include "hsm/archive.h"

/* Fails with ESTALE if that place is another archive's, or has been written past the index_url.
 * Otherwise returns how many copies are missing or damaged, and warns of each. Unless `reads_all`,
 * it reads only those of the wrong size, as each may be on tape. */
int64_t mirrored_check(struct archive *archive, bool reads_all, struct error *err);
