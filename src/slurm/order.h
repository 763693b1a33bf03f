/* Turns a Slurm job and its directives into an order for its nodes. */
#pragma once

#include "cache/job.h"
#include "slurm/directives.h"

struct order {
    struct job *job;
    char *name;
    char *node_list; /* empty while it is pending */
    int64_t gpus;    /* on all its nodes */
};

void order_free(struct order *order);
#define AUTO_ORDER __attribute__((cleanup(order_free))) struct order

/* The GPUs in a list of Slurm's, such as "cpu=4,gres/gpu=2" or "gres:gpu:a100:2". */
int64_t order_gpus_in(const char *resources);

/* A job's user, as paths can name them. */
struct owner {
    char *name;
    char *home;
};

int owner_find(struct owner *owner, uid_t uid, struct error *err);
void owner_free(struct owner *owner);
#define AUTO_OWNER __attribute__((cleanup(owner_free))) struct owner

#define SYMBOL_COLUMNS "ArrayJobID", "ArrayTaskID", "Name", "WorkDir"
enum { SYMBOL_ARRAY_ID, SYMBOL_ARRAY_TASK, SYMBOL_NAME, SYMBOL_WORK_DIR };

/* `cells` are those columns of squeue. The result points into the arguments. */
struct symbols order_symbols(const struct owner *owner, char *const *cells, const char *id);

/* The text that holds a job's directives, as it was submitted. */
int order_read_script(const struct config *config, const char *id, struct buffer *script,
                      struct error *err);

/* What a hook sends the manager: the paths as they are written. */
json_t *order_request(const struct directives *directives);

/* Everything but that `request` comes from Slurm itself. */
int order_make(const struct config *config, const char *id, const json_t *request,
               struct order *order, struct error *err);

/* The same for a job whose hook was not heard. That costs slurmctld three queries, so no more than
 * ORDER_MOST_ADOPTED should be made at one time. */
int order_of_job(const struct config *config, const char *id, struct order *order,
                 struct error *err);
enum { ORDER_MOST_ADOPTED = 200 };

/* What can be staged ahead of `order`, as an order without a key that names its wish. NULL if
 * nothing can. */
json_t *order_for_prefetch(const json_t *order);

/* Whether Slurm still has this very run of the job pending or on its nodes. If the run has begun,
 * it also sets *node_list, for the caller to free. */
int order_is_live(const struct config *config, const char *id, const char *key, char **node_list,
                  struct error *err);

/* All such runs. */
struct roll {
    struct strings waiting;    /* the keys of those that have not begun, sorted */
    struct strings running;    /* the keys of the others, sorted */
    struct strings ready_keys; /* of the pending ones whose data_in is over */
    struct strings ready_ids;  /* of the same, in the same order */
};

void roll_free(struct roll *roll);
#define AUTO_ROLL __attribute__((cleanup(roll_free))) struct roll

int order_call_roll(const struct config *config, struct roll *roll, struct error *err);
