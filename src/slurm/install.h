/* Puts millrace's shims beside slurm.conf. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Keeps whatever the site had there. Appends what it did, and what is left to do, to `out`. */
int install_shims(const struct config *config, const char *slurm_dir, struct buffer *out,
                  struct error *err);
