/* The HSM actions on Lustre for files whose copies are not millrace's. Those are requests to
 * Lustre's coordinator, and only for the archive ids that the configuration names: any other may be
 * a node's cache, which is no place to release a file to. */
#pragma once

#include "policy/deed.h"

enum route { ROUTE_OWN, ROUTE_LUSTRE, ROUTE_NONE };

/* Returns who is to carry out the deed, whose subject has just been looked at. */
int foreign_route(struct deed *deed, struct error *err);
/* A release is done when it returns, and the others are only asked for. */
int foreign_perform(struct deed *deed, struct error *err);
