/* The exit statuses of `millrace-worker enter`, which the SPANK plugin reads. */
#pragma once

enum { WORKER_ENTERED = 0, WORKER_FAILED = 1, WORKER_NOT_STAGED = 3, WORKER_MUST_NOT_START = 4 };
