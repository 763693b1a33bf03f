/* Puts millrace's shims beside slurm.conf. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Keeps whatever the site had there. Appends what it did, and what is left to do, to `out`. */
int install_shims(const struct config *config, const char *slurm_dir, struct buffer *out,
                  struct error *err);

/* Fails unless the shim `name` is as this release writes it, and the files that it needs are there.
 */
int install_check_shim(const char *slurm_dir, const char *name, struct error *err);
/* The OtherTimeout, in seconds, that leaves staging all its time. */
int64_t install_other_timeout(const struct config *config);
