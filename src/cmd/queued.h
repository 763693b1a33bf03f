/* Lets the manager's queue do a verb's work. */
#pragma once

#include "cmd/crew.h"
#include "cmd/verb.h"
#include "queue/ticket.h"

/* Returns the exit status, or VERB_GOES_ON if the command is to do the work itself: no manager
 * serves this tree, or an option says how this process is to move the data. */
int queued_try(struct verb *verb, enum ticket_verb which, enum urgency urgency);
/* The same for a verb that has the option --slurm. If that was given, it always returns a status.
 */
int queued_try_with(struct verb *verb, struct crew *crew, enum ticket_verb which,
                    enum urgency urgency);
