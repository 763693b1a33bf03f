/* A job's tickets in the queue. Each is named after the job's order, so asking twice finds the same
 * one, also from another manager. The tasks of an array that name the same paths share theirs. */
#pragma once

#include "queue/queue.h"

/* What a path holds can change while its job waits, so it is looked at up to three times. */
enum job_look {
    LOOK_AHEAD,   /* while the job depends on another */
    LOOK_PENDING, /* once it does not */
    LOOK_START,   /* when it has its nodes */
};

#define JOB_TICKET_PREFIX "recall "

/* What the names of all of an order's recalls start with. */
struct job_stem {
    char text[sizeof(JOB_TICKET_PREFIX) + 16];
};

struct job_stem job_ticket_stem(const json_t *order);

struct job_recall {
    const json_t *order;
    enum job_look look;
    int64_t planned_start;
    bool trusts_unchanged; /* it leaves out the paths that have --assume-unchanged */
};

/* Returns the id of a ticket that restores the inputs which the job's user may read, or 0 if none
 * of them can be released. From then on no release frees them. */
int64_t job_ticket_recall(const struct config *config, struct queue *queue,
                          const struct job_recall *recall, const struct patience *patience,
                          struct error *err);
/* Submits one for the user's own files in the paths that have --archive, if there are any. */
int job_ticket_archive(const struct config *config, struct queue *queue, const json_t *order,
                       struct error *err);

/* Why a settled recall has not brought everything back, for the caller to free; or NULL. */
char *job_ticket_problem(struct queue *queue, const struct ticket *ticket);
/* As millrace-jobs(1) has it. */
json_t *job_ticket_progress(const struct ticket *ticket);
/* Adds "recall" and "archive" to a job's report, as far as the queue remembers them. */
void job_ticket_report(struct queue *queue, const json_t *order, json_t *report);
/* Appends such as "3 of 10 files, 1.0 GiB of 4.0 GiB, about 2m left". */
void job_ticket_describe(const json_t *progress, struct buffer *out);
