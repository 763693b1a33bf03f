/* Tells the manager of a reader that a gate holds for long, so that `millrace queue` shows it. The
 * restore never waits for this, and needs no manager. */
#pragma once

#include "hsm/restorer.h"

/* Its thread starts with the first restore, and ends with the process. */
struct restorer_witness herald_witness(void);
