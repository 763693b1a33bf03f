/* Turns a live file into a member of a pack: a shared one if it fits one part, else its own. */
#pragma once

#include "hsm/packer.h"
#include "hsm/reading.h"

/* `version` has an id. If it has a checksum too, the file must match it. `note` goes to the packer.
 */
int member_store(struct packer *packer, const struct reading *reading, struct version version,
                 const struct db_value *note, struct error *err);
