/* Takes a new cluster through its boot and set-up, or out of its snapshot, and through its test. */
#pragma once

#include "lab/cluster.h"
#include "lab/plan.h"

struct drive {
    struct plan *plan; /* built */
    struct cluster *cluster;
    const struct journal *journal;
    const char *accelerator; /* kvm, tcg, or NULL to find out */
    bool avoids_snapshot;
    const char *result_path; /* for the host's steps; may be NULL */

    bool has_resumed;    /* from a snapshot that was already there */
    const char *suspect; /* after a failure, the node that crashed or hung, or NULL */
    int status;          /* after a failure, the exit status of the script, or 0 */
    char tail[sizeof(((struct batch *)0)->tail)];
};

int drive_up(struct drive *drive, struct error *err);
int drive_step(struct drive *drive, const struct step *step, struct error *err);

/* For the parts of the above. */
struct errand {
    const struct drive *drive;
    const struct node *node; /* NULL for the host */
    enum action action;
    struct buffer script;
};

struct errands {
    struct errand items[LIMIT_LAB_NODES];
    size_t count;
    int (*run)(const void *errand, struct error *err);
    int64_t timeout_ms;
};

struct errand *errands_add(struct errands *errands, const struct drive *drive,
                           const struct node *node);
/* Runs them at once while it watches the nodes, and empties the list. With no `run`, each runs its
 * script, if it has one. */
int errands_run(struct errands *errands, struct drive *drive, struct error *err);
