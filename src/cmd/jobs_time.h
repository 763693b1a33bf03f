/* The part of `millrace jobs ID` that says where a run's time went. */
#pragma once

#include "base/json.h"

/* Prints the `timeline`, `cache` and `gpu` of one run's report, as far as it has them. */
void jobs_print_time(const json_t *job);
