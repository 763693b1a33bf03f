/* What the burst buffer hooks do that may take time. They run outside slurmctld, as SlurmUser. */
#pragma once

#include "config/config.h"

/* Runs data_in, pre_run, data_out or teardown. An error is for the log: the job goes on. */
int hooks_run(const struct config *config, const char *hook, const char *id,
              const char *script_file, struct error *err);
