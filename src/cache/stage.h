/* Stages all of a job's paths. One that cannot be staged stays on the shared file system, with a
 * warning; if it is strict, the job's `failure` is set as well. */
#pragma once

#include "cache/job.h"

struct stage {
    const struct cache *cache;
    struct actor *actor;
    struct mover *mover;
    bool can_mount; /* else the job will use its trees at their own paths */
};

/* The caller owns `job`, and saves it as running once its views are built. Can be repeated. */
int stage_job(const struct stage *stage, struct job *job, struct error *err);

/* Leaves one path on the shared file system after all. */
void stage_give_up(struct job *job, struct job_path *path, const char *reason);

void stage_give_up_on_error(const struct stage *stage, struct job *job, struct job_path *path,
                            struct error *err);

/* Takes the surveys that another of the job's nodes has made. The caller brings the listings. */
int stage_adopt_surveys(struct job *job, const json_t *surveys, struct error *err);
