/* The actions that take one entry at a time; policy/batch.h has those that need an archive. */
#pragma once

#include "policy/deed.h"

/* Carries out a deed whose subject has just been looked at. It uses nothing of the engine that
 * changes, so several threads may act at once. */
int act_perform(struct deed *deed, struct error *err);

/* Runs a command with the deed's placeholders, and keeps the first line of its output in the mark.
 */
int act_command(struct deed *deed, const char *const *words, struct error *err);
/* The same for words that are final. Returns its exit status, with `err` filled unless that is 0.
 */
int act_run(struct deed *deed, const char *const *words, struct error *err);
/* These go to the parameter `targetpath`, and leave it in the deed's detail. */
int act_move(struct deed *deed, struct error *err);
int act_copy(struct deed *deed, struct error *err);
