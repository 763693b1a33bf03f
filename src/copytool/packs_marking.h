/* Gives the file of an archive request its marker, if the archive has its data. Safe to share
 * between threads. */
#pragma once

#include "config/config.h"
#include "fs/lustre/agent.h"

struct marking;

struct marking *marking_create(const struct config *config, struct error *err);
void marking_destroy(struct marking *marking);
DEFINE_AUTO(marking, marking_destroy)

/* `fd` is the action's, and `size` is for its progress. Returns what enrol_mark() does. After 1,
 * Lustre would not accept this action's end. */
int marking_mark(struct marking *marking, struct lustre_action *action, int fd, int64_t size,
                 struct error *err);

/* To be called a few times a second. A file and its copy may take longer to read than Lustre waits
 * for a sign of life. */
void marking_tend(struct marking *marking);
