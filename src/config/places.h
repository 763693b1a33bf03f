/* Where millrace keeps its files unless it is told: in $MILLRACE_HOME, or else in the XDG or the
 * system's folders. Only src/config includes this. */
#pragma once

#include "config/config.h"

/* Sets `file` to the first of the usual places that has one, if any has. */
int places_find_file(struct config *config, struct error *err);
/* Fills in each path that has a default, and that the file has not set. */
int places_fill(struct config *config, struct error *err);
