/* Follows a node's GPUs, and keeps each job's use of them until the manager has it. One thread
 * samples, and any may report.
 *
 * NVML is open only while jobs are here. On a node without GPUs it looks for some once a minute,
 * and does nothing else. */
#pragma once

#include "base/cleanup.h"
#include "base/json.h"

struct sampler;

struct sampler *sampler_create(int64_t interval_ms, struct error *err);
void sampler_destroy(struct sampler *sampler);
DEFINE_AUTO(sampler, sampler_destroy)

/* Takes a sample, and returns the milliseconds until the next. */
int64_t sampler_work(struct sampler *sampler);

/* `gpus`, `uses`, the `sums` of all so far, and `sampled_at`; and `gpu_problem` if a driver is
 * there and fails. */
json_t *sampler_report(struct sampler *sampler);
/* The manager has that report, so the jobs that had ended by then are forgotten. */
void sampler_acknowledge(struct sampler *sampler, const json_t *report);
/* Whether a job has ended since. */
bool sampler_has_news(struct sampler *sampler);
