/* Where a job's paths lie in the managed file system, and what the policies need to hear of them.
 */
#pragma once

#include "base/actor.h"
#include "slurm/ledger.h"

/* Sets `paths` to those in the tree that the chosen ones stand for, sorted. Symlinks are followed,
 * and patterns matched, by the job's user; millrace-worker serves `inputs_op` for that. A path that
 * the user cannot find is passed over: the job finds out on its nodes. */
int inputs_locate(const struct config *config, const struct job *job,
                  bool (*is_chosen)(const struct request *), struct strings *paths,
                  struct error *err);
extern const struct actor_op inputs_op;

/* Reading a cached copy moves no access time, so the use is noted. A failure is only logged. */
void inputs_note_use(const struct config *config, const struct run_record *run);
