/* Asks Slurm, through its commands: unlike its library and its JSON, their columns stay the same
 * from release to release. */
#pragma once

#include "base/json.h"
#include "config/config.h"

/* Makes the commands' output independent of the caller's environment. Call it before any threads.
 */
void query_init(void);

/* Rows of text. */
struct table {
    struct buffer text;
    char **cells;
    size_t columns;
    size_t rows;
};

void table_free(struct table *table);
#define AUTO_TABLE __attribute__((cleanup(table_free))) struct table

char *const *table_row(const struct table *table, size_t row);
/* The cell, or "" if it is one of Slurm's ways to say that there is no value. */
const char *query_cell(const char *cell);
/* A cell that holds a time, in milliseconds since 1970; or 0 if it has none. */
int64_t query_moment(const char *cell);

/* Where the site has a command such as srun, for the caller to free. */
char *query_program(const struct config *config, const char *name, struct error *err);

/* Runs squeue with one `filter` such as "--jobs=1,2", over jobs in any state. `columns` are its
 * --Format names, ended by NULL. Unknown jobs just give no rows. */
int query_jobs(const struct config *config, const char *filter, const char *const columns[],
               struct table *table, struct error *err);

/* The same for all jobs in these `states`. The tasks of an array that Slurm has not yet looked at
 * have a row each, with the array's id. */
int query_queue(const struct config *config, const char *states, const char *const columns[],
                struct table *table, struct error *err);

/* The row of job `id` itself, though an array's id, or a heterogeneous job's, selects its other
 * members too. The first column must be JobID. Fails with ENOENT if Slurm does not know it. */
char *const *query_job(const struct config *config, const char *id, const char *const columns[],
                       struct table *table, struct error *err);

/* How far a job has come. A state that a later Slurm adds counts as PHASE_ENDING. */
enum job_phase {
    PHASE_PENDING,
    PHASE_STARTING, /* it has its nodes, and they are being prepared */
    PHASE_RUNNING,
    PHASE_ENDING, /* its output may still be on its nodes */
    PHASE_OVER,
};

enum job_phase query_phase(const char *state);

/* For a row that starts with JobID and JobArrayID. An array's last task has the array's own id,
 * which in an update or a dependency would stand for all of its tasks. */
const char *query_exact_id(char *const *row);

/* `setting` is one of scontrol's, such as "Comment=x". */
int query_update_job(const struct config *config, const char *id, const char *setting,
                     struct error *err);
/* The same for two settings at once, of which the second may be NULL. */
int query_update_both(const struct config *config, const char *id, const char *first,
                      const char *second, struct error *err);

enum { NODE_NAME, NODE_ADDRESS, NODE_HOSTNAME, NODE_STATE };

/* Those columns for each node of a host list, or if that is empty of the cluster. A node in several
 * partitions has several rows. */
int query_nodes(const struct config *config, const char *hostlist, struct table *table,
                struct error *err);

/* A job's script as it was submitted. */
int query_script(const struct config *config, const char *id, struct buffer *script,
                 struct error *err);

/* What `scontrol show config` says, as an object of strings. */
json_t *query_settings(const struct config *config, struct error *err);
/* The release of this host's commands, with its year in the second byte and its month in the first.
 */
int query_release(const struct config *config, struct error *err);

/* Makes slurmctld look at its queue now. */
int query_wake_scheduler(const struct config *config, const char *id, struct error *err);
