/* millraced as Lustre's copytool for the archives of its configuration. One process of a host does
 * it, and another takes over when that ends. It logs with log_line().
 *
 * 1. A restore needs only the file's marker and the archive: no manager, and no place in a queue.
 * 2. Only the manager changes an archive, so the other requests become tickets.
 * 3. An archive request is ended well only after hsm/enrol.h has marked its file. */
#pragma once

#include "config/config.h"

struct packs_copytool;

/* Whether the configuration has any use for one. */
bool packs_copytool_applies(const struct config *config);
struct packs_copytool *packs_copytool_start(const struct config *config, struct error *err);
/* Gives Lustre back what is not done, and frees it. Returns false if a thread is still at work
 * after `patience_ms`: then leave with _exit(). */
bool packs_copytool_stop(struct packs_copytool *packs, int64_t patience_ms);
