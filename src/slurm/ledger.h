/* The manager's durable memory of jobs: which nodes each ran on, and what those last said.
 * The nodes hold the truth. Losing the ledger loses history, never data. Safe between threads. */
#pragma once

#include "config/state_db.h"
#include "slurm/order.h"

/* A run of a job on one node. */
struct post {
    char *name;
    char *address;
    char *hostname;
    char *problem;    /* why the node last could not be asked, or does not stage */
    bool is_relayed;  /* the node has no shared mount */
    bool is_open;     /* the node may have a record of the run */
    int64_t heard_at; /* when it was last seen writing back */
    json_t *report;   /* its last answer, or NULL */
};

void post_free(struct post *post);

struct run_record {
    json_t *order;
    int64_t queued_at;
    int64_t ended_at;
    struct post *posts;
    size_t post_count;
};

void run_record_free(struct run_record *run);
#define AUTO_RUN_RECORD __attribute__((cleanup(run_record_free))) struct run_record

const char *run_record_key(const struct run_record *run);
struct post *run_record_add_post(struct run_record *run, struct error *err);

extern const struct state_db ledger_database;

struct db *ledger_open(const struct config *config, struct error *err);

int ledger_put_run(struct db *ledger, const struct order *order, struct error *err);
int ledger_end_run(struct db *ledger, const char *key, struct error *err);

enum post_news {
    POST_ANSWERED = 0, /* which may be late, and so never reopens a post */
    POST_STARTED = 1,
    POST_MISSED = 2, /* which counts only if nothing else is known */
};

int ledger_put_post(struct db *ledger, const char *key, const struct post *post,
                    enum post_news news, struct error *err);
/* The same for an answer. A failure is only logged. */
void ledger_update_post(struct db *ledger, const char *key, const struct post *post);
int ledger_get_run(struct db *ledger, const char *key, struct run_record *run, struct error *err);

/* Newest first. `id` may be NULL, and `uid` -1, for any. */
int ledger_find(struct db *ledger, const char *id, int64_t uid, int limit, struct strings *keys,
                struct error *err);
/* The same, of those that are older than the run `key`. */
int ledger_find_before(struct db *ledger, const char *key, int64_t uid, int limit,
                       struct strings *keys, struct error *err);
int ledger_find_unfinished(struct db *ledger, struct strings *keys, struct error *err);
/* The runs that the node, or with NULL any node, may still have a record of. */
int ledger_find_open(struct db *ledger, const char *node, struct strings *keys, struct error *err);
/* How many runs have no nodes yet. */
int ledger_count_pending(struct db *ledger, int64_t *count, struct error *err);
int ledger_expire(struct db *ledger, int64_t ended_before, struct error *err);
