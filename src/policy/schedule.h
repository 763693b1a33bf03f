/* Runs the site's policies when their triggers say so, each on a thread of its own, so that a long
 * backup never holds up a release. When each trigger was last looked at is on disk: a restart skips
 * no run, and repeats only one that it cut short. */
#pragma once

#include "config/config.h"

struct schedule;

/* Reads the policies of `config`, which it borrows. With none it never has anything to do.
 * `log` hears of each alert and failure, and `notes` of each run, from any thread. */
struct schedule *schedule_open(const struct config *config, struct reporter log,
                               struct reporter notes, struct error *err);
/* Stops the runs, and waits for them. */
void schedule_close(struct schedule *schedule);
DEFINE_AUTO(schedule, schedule_close)

/* What the policies' ChangeLog block has for lustre { changelog_user }. NULL unless millrace is the
 * file system's HSM: until then that user may be a running robinhood's. */
const char *schedule_changelog_user(const struct schedule *schedule);

/* Starts what is due now. Returns how many milliseconds may pass before the next call. */
int64_t schedule_run_due(struct schedule *schedule);
/* From any thread: makes the runs end soon, and no other start. */
void schedule_stop(struct schedule *schedule);
