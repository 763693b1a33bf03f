/* What the packs copytool does with an action of any kind. */
#pragma once

#include "fs/lustre/agent.h"

/* Tells Lustre how far it is, unless that was done shortly before, at *told_ms. Returns false if it
 * is cancelled. */
bool action_goes_on(struct lustre_action *action, int64_t done, int64_t total, int64_t *told_ms);
/* Logs why it failed. */
void action_complain(const struct lustre *lustre, const struct lustre_action *action,
                     const struct error *why);
/* Ends it: as failed for the reason `why`, which is logged, unless that is NULL. */
void action_conclude(const struct lustre *lustre, struct lustre_action *action,
                     const struct error *why);
/* Ends it, and has Lustre send it again. */
void action_return(const struct lustre *lustre, struct lustre_action *action);
