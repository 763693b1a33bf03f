/* The caller's side of the keeper's socket. */
#pragma once

#include "lab/backend.h"

int remote_exec(const struct place *place, const char *node, const struct command *command,
                struct error *err);
/* Returns once the keeper has acted, which is before a restarted guest has booted. */
int remote_act(const struct place *place, const char *node, enum action action, struct error *err);
/* Waits for the guest's agent, and sets its clock, and its /etc/hosts unless `hosts` is "". */
int remote_greet(const struct place *place, const char *node, const char *hosts, struct error *err);
/* Returns once the keeper, if there is one, and its guests have ended. */
int remote_quit(const struct place *place, struct error *err);
