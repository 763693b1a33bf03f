/* What a job's nodes have said, put together for its owner. */
#pragma once

#include "slurm/ledger.h"

/* What `millrace jobs --json` shows. */
json_t *summary_report(const struct run_record *run, struct error *err);
/* The warnings and the failures of all its nodes. What only some nodes say names them.
 * `trouble`, unless it is NULL, is the manager's own, and concerns them all. */
json_t *summary_verdict(const struct run_record *run, const char *trouble, struct error *err);
