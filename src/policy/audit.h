/* The audit log: one JSON object on a line for each action and each alert. */
#pragma once

#include "policy/deed.h"

/* What cannot be logged is not done. So it is opened before the first action, and before each,
 * room is set aside for the lines of all that are under way, where the file system can do that. */
int audit_open(struct engine *engine, struct error *err);
int audit_make_room(struct engine *engine, size_t lines, struct error *err);
/* Makes it durable. */
int audit_close(struct engine *engine, struct error *err);

int audit_deed(const struct deed *deed, struct error *err);
/* An alert that is about no entry. It also goes to the engine's warnings. */
int audit_alert(struct engine *engine, const struct policy *policy, const char *text,
                struct error *err);
