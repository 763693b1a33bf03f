/* Lets the manager's queue do a verb's work. */
#pragma once

#include "cmd/crew.h"
#include "cmd/verb.h"
#include "queue/ticket.h"

/* Returns the exit status, or VERB_GOES_ON if the command is to do the work itself: no manager
 * serves this tree, or an option says how this process is to move the data. If `crew` has
 * nodes, it always returns a status. With no paths, it gives the verb the whole tree. */
int queued_try(struct verb *verb, struct crew *crew, enum ticket_verb which, enum urgency urgency);
