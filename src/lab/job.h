/* All that takes time is a job: a child in a session of its own, whose output is logged, and which
 * ends with all that it started when it fails, is interrupted, or loses its parent. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Holds back SIGINT, SIGTERM and SIGHUP, which then make jobs and waits fail with EINTR. */
void interrupts_hold(void);
int interrupts_check(struct error *err);
/* Lets one that is pending take its course. */
void interrupts_release(void);

/* What a command leaves of its work. */
struct journal {
    int log;         /* or -1 */
    json_t *timings; /* seconds by name */
    const struct reporter *progress;
    const struct reporter *echo; /* gets the lines of jobs, or is NULL */
};

/* Adds the time since `start_ms` to the timing of that name. */
void journal_time(const struct journal *journal, const char *name, int64_t start_ms);

struct job {
    const char *label;
    /* In the child, with its output on descriptors 1 and 2. Returns an exit status, or -1. */
    int (*run)(const void *context, struct error *err);
    const void *context;
};

struct batch {
    const struct job *jobs;
    size_t count;
    int64_t timeout_ms; /* or 0 */
    bool is_patient;    /* an interrupt waits for its end */
    /* Called many times a second, and at the end. Its failure ends the jobs. May be NULL. */
    int (*check)(void *context, struct error *err);
    void *context;

    /* After a failure: the job to blame, its exit status or 0, and its last lines. */
    const char *culprit;
    int status;
    char tail[1024];
};

/* Runs the jobs at once. The first that fails ends the others. */
int batch_run(struct batch *batch, const struct journal *journal, struct error *err);
/* Adds the culprit's last lines to the error, unless they have been echoed. Returns -1. */
int batch_explain(const struct batch *batch, const struct journal *journal, struct error *err);
