/* Both ends of `copy --slurm`: the command that deals the files out, and its tasks on the nodes. */
#pragma once

#include "cmd/crew.h"
#include "move/copy.h"

/* copy_tree(), with the files copied by the crew. The bandwidth is for all its nodes together. */
int copy_with_crew(const struct cli *cli, struct crew *crew, char *const ends[2],
                   const struct copy_options *options, struct copy_totals *totals,
                   struct error *err);

/* One task. `terms` is the value of its option --task. */
int copy_as_task(const char *terms, char *const ends[2], const struct copy_options *options,
                 struct error *err);
