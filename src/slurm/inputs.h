/* What a job's inputs need from the archive, and what the policies need to hear of them. Failures
 * are only logged: the job finds out on its nodes. */
#pragma once

#include "slurm/ledger.h"

/* Brings back what is released. A node could not read a stub. */
void inputs_restore(const struct config *config, const struct job *job);
/* Reading a cached copy moves no access time, so the use is noted. */
void inputs_note_use(const struct config *config, const struct run_record *run);
