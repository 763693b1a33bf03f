/* The movers that --slurm hires for one ticket. A thread follows their job. */
#pragma once

#include "cmd/crew.h"

struct hired;

/* The arguments must outlive it. The caller must have blocked the signals that interrupt it. */
struct hired *hired_start(struct crew *crew, const struct cli *cli, const struct config *config,
                          int64_t ticket, struct error *err);
/* Fails once their job is gone. */
int hired_check(const struct hired *hired, struct error *err);
/* The movers end with their ticket. A job that has not begun by then, or lingers, is cancelled. */
void hired_dismiss(struct hired *hired);
DEFINE_AUTO(hired, hired_dismiss)
