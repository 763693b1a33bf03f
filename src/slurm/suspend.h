/* Stands between Slurm's power saving and the site's own SuspendProgram, so that no node is
 * switched off while it holds output that is not written back. */
#pragma once

#include "slurm/ledger.h"

/* The nodes that are still to be suspended. Their addresses are taken at the start, as Slurm
 * forgets those of cloud nodes that it believes to be off. */
int suspend_begin(const struct config *config, const char *node_list, struct run_record *nodes,
                  struct error *err);

/* Runs the site's program for those that hold no output, and takes them out. A node that does not
 * answer is suspended only on the manager's word. The rest get the reason as their `problem`. */
int suspend_clear_nodes(const struct config *config, struct run_record *nodes, struct error *err);

/* Waits for the rest, and suspends each in turn, unless Slurm has resumed it by then. */
void suspend_when_clear(const struct config *config, struct run_record *nodes,
                        const struct reporter *problems);
