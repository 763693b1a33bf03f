/* The audit log: one JSON object on a line for each action and each alert. */
#pragma once

#include "policy/deed.h"

/* Before the first action: what cannot be logged is not done. */
int audit_open(struct engine *engine, struct error *err);
/* Makes it durable. */
int audit_close(struct engine *engine, struct error *err);

int audit_deed(const struct deed *deed, struct error *err);
/* An alert that is about no entry. It also goes to the engine's warnings. */
int audit_alert(struct engine *engine, const struct policy *policy, const char *text,
                struct error *err);
