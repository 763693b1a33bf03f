/* Runs the site's policies when their triggers say so. When each trigger was last looked at is on
 * disk, so a restart neither repeats nor skips a run. */
#pragma once

#include "config/config.h"

struct schedule;

/* Reads the files that `config`, which it borrows, names. With none it never has anything to do.
 * `log` hears of each run, alert and failure. */
struct schedule *schedule_open(const struct config *config, struct reporter log, struct error *err);
void schedule_close(struct schedule *schedule);
DEFINE_AUTO(schedule, schedule_close)

/* Does what is due now, which may take hours: give it a thread of its own. Returns how many
 * milliseconds may pass before the next call. */
int64_t schedule_run_due(struct schedule *schedule);
/* From any thread: makes that call return soon, and later ones at once. */
void schedule_stop(struct schedule *schedule);
