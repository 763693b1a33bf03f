/* Says what a script's directives would do for the calling user, without doing it. */
#pragma once

#include "slurm/directives.h"

/* Adds each directive's absolute path to `paths`, as far as it can be known outside the job. */
int explain_paths(const struct directives *directives, const char *work_dir, struct strings *paths,
                  struct error *err);

/* Adds a warning for each path that cannot be staged as things stand. Without `work_dir`, relative
 * paths are passed over. */
int explain_obstacles(const char *name, const struct directives *directives, const char *work_dir,
                      struct strings *warnings, struct error *err);
