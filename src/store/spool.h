/* A private temporary directory with room for one file. Many of the tools that a site's commands
 * call want a real name, or rename onto it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* A zeroed one is none. */
struct spool {
    char *dir;
    char *file; /* its path; the caller or the tool makes it */
    int lock;   /* open if `file` is set; it shows that the directory is in use */
};

int spool_make(struct spool *spool, struct error *err);
void spool_remove(struct spool *spool);
#define AUTO_SPOOL __attribute__((cleanup(spool_remove))) struct spool

/* Removes this user's spools that killed processes have left, if they last changed before this
 * time, in seconds since 1970. */
int spool_clear_old(int64_t before, struct error *err);
