/* The text that `millrace jobs` makes of the manager's reports on jobs. */
#pragma once

#include "base/json.h"

/* A line for each. */
void jobs_print_table(const json_t *jobs);
/* All that is known of one run: its paths, nodes and problems, and where its time went. */
void jobs_print_detail(const json_t *job);
