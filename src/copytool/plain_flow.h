/* Moves one action's bytes, around holes, and tells Lustre how far it is. */
#pragma once

#include "copytool/plain.h"
#include "hsm/record.h"
#include "move/entry.h"

/* `entry` describes `from`, and `to` is empty. Fails with ECANCELED if the action is cancelled or
 * the archive's `stop` is set, and with EBUSY if `from` ends early. */
int plain_flow(const struct plain_archive *archive, struct lustre_action *action, int from,
               const struct entry *entry, int to, struct hex128 *checksum, struct error *err);
