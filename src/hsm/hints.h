/* Brings the catalog up to date after a verb. The tree must be known for the archive's. A failure
 * is only a warning, since the archive has the truth. */
#pragma once

#include "hsm/hsm.h"

/* Scans the paths into the catalog, and sets its hints from the index. */
void hsm_update_catalog(struct hsm *hsm, const struct strings *paths);

/* The same in two halves, for a verb that changes nothing in the tree: the scan runs beside it. A
 * file that changes between the two is called dirty, until the next run. */
struct early_scan;

struct early_scan *early_scan_begin(struct hsm *hsm, const struct strings *paths,
                                    struct error *err);
void early_scan_finish(struct early_scan *early);
void early_scan_close(struct early_scan *early);
DEFINE_AUTO(early_scan, early_scan_close)
