/* What the files behind queue.h share. Everything here needs the queue's lock. */
#pragma once

#include "base/db.h"
#include "base/pool.h"
#include "queue/fair.h"
#include "queue/meter.h"
#include "queue/queue.h"

/* Where a reading of requests, in their order, goes on. */
struct cursor {
    int64_t lane;
    struct buffer place;
    struct buffer key;
};

/* A ticket's requests for one archive, or for the clerks. */
struct lane {
    int64_t id;
    int64_t count;
    int64_t bytes;
    int64_t leased;
    struct cursor cursor;
    int64_t barren_in; /* the epoch in which it had nothing that could be leased */
};

/* A ticket as the queue keeps it. */
struct docket {
    struct ticket ticket;
    bool has_paths;
    struct strings skipped; /* paths that were cancelled */
    bool needs_sweep;       /* some of its requests are cancelled, but still in the table */
    bool misses_files;      /* some had left their paths, perhaps for others that it covers */
    bool is_second_look;    /* it is walked again for those */
    struct lane *lanes;
    size_t lane_count;

    /* These are not kept in the database. */
    bool is_dirty;
    struct standing standing;
    struct cursor swept;
    int64_t retry_at;        /* for its errands and its clerks */
    int64_t awaited_archive; /* that its walk could not open */
};

struct lease {
    char *mover; /* NULL: a clerk has it */
    struct requests *requests;
    int64_t bytes;
    int64_t bytes_moved;
    int64_t expires_at;
    bool is_seized;
    bool is_void; /* it only keeps its files from others, until its mover has let go */
    bool is_told;
};

struct known_mover {
    struct mover_card card;
    int64_t heard_at;
    int64_t asked_at;

    /* The work that it has last failed at, and is kept from for a while. */
    int64_t failed_archive; /* 0: none */
    enum ticket_verb failed_verb;
    int64_t failed_since;
    int64_t benched_until;
};

struct pause {
    int64_t archive_id;
    enum ticket_verb verb;
    struct error cause;
    int64_t since;
    int64_t retry_at;
    int64_t wait_ms;
    bool is_clerks; /* no mover has met the trouble */
};

struct errand {
    int64_t id;
    int64_t uid;
    int kind; /* its urgency, or URGENCIES if it is closing */
};

struct queue {
    const struct config *config;
    struct reporter log;
    struct reporter alerts;
    struct db *db;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    bool is_stale;
    int64_t epoch; /* moves on when files become free */

    struct docket **dockets; /* by id */
    size_t docket_count;
    struct fairness fairness;
    struct lease **leases;
    size_t lease_count;
    struct map leased_files;
    struct known_mover *movers;
    size_t mover_count;
    struct strings drained;
    struct pause *pauses;
    size_t pause_count;
    struct errand errands[QUEUE_ERRANDS];
    size_t errand_count;
    json_t *readers;
    struct meter meters[TICKET_VERBS];
};

/* Makes room for one more in an array that has `count`, and returns its zeroed place. */
#define APPEND(array, count, err) \
    ((__typeof__(array))state_append(&(array), &(count), sizeof(*(array)), err))
void *state_append(void *array, size_t *count, size_t size, struct error *err);

/* queue.c. Reads the tickets again if they may be wrong. Call it after taking the lock. */
int state_refresh(struct queue *queue, struct error *err);
/* Runs `work`, which may be NULL, in a transaction, saves the tickets that it has marked dirty, and
 * wakes who waits. */
typedef int state_work(struct queue *queue, void *context, struct error *err);
int state_transact(struct queue *queue, state_work *work, void *context, struct error *err);
/* Gives up the lock until something changes. Returns false once there is no point in waiting. */
bool state_wait(struct queue *queue, int64_t deadline, const struct patience *patience);

/* docket.c */
void cursor_free(struct cursor *cursor);
void docket_free(struct docket *docket);
DEFINE_AUTO(docket, docket_free)
struct docket *docket_find(const struct queue *queue, int64_t id);
/* The same after state_refresh(). Fails with ENOENT. */
struct docket *docket_require(struct queue *queue, int64_t id, struct error *err);
/* Takes it, unless it fails. */
int docket_enter(struct queue *queue, struct docket *docket, struct error *err);
int dockets_load(struct queue *queue, struct error *err);
int dockets_save(struct queue *queue, struct error *err);
/* Counts a request that has entered the table (1), or left it (-1). */
int docket_count(struct docket *docket, const struct file_request *request, int sign,
                 struct error *err);
bool docket_skips(const struct docket *docket, const char *path);
/* Whether an earlier ticket must end first. */
bool docket_must_wait(const struct queue *queue, const struct docket *docket);
void docket_end(struct docket *docket, enum ticket_state state);

/* errand.c. Adds new requests, and counts those that have failed already. */
int docket_take_requests(struct queue *queue, struct docket *docket, struct requests *found,
                         struct error *err);

/* table.c. These keep the dockets' counts right, and need a transaction to change anything. */
int table_add(struct queue *queue, const struct requests *requests, struct error *err);
/* Those that were not there lose their outcomes. */
int table_drop(struct queue *queue, struct requests *requests, struct error *err);
int table_count_try(struct queue *queue, const struct requests *requests, struct error *err);
int table_note_failure(struct queue *queue, struct docket *docket,
                       const struct file_request *request, struct error *err);
/* These append to `found`. The first reads on in a ticket, and does not move the cursor. */
int table_read(struct queue *queue, int64_t ticket, const struct cursor *cursor, bool stays_in_lane,
               int64_t most, struct requests *found, struct error *err);
int cursor_pass(struct cursor *cursor, const struct file_request *request, struct error *err);
/* Those with these paths and tickets. */
int table_find(struct queue *queue, const struct requests *like, struct requests *found,
               struct error *err);
/* Other open tickets' requests to do the same to the same files. Each has its `twin`. */
int table_twins(struct queue *queue, const struct requests *like, struct requests *found,
                struct error *err);

/* lease.c */
struct lease *lease_find(const struct queue *queue, const char *id);
/* Makes an empty one in memory. */
struct lease *lease_begin(struct queue *queue, const char *mover, struct error *err);
/* Whether any lease has the request's file. */
bool lease_has_file(const struct queue *queue, const struct file_request *request);
/* Whether a clerk who has its file by another name may take it too. */
bool lease_has_other_name(const struct queue *queue, const struct file_request *request);
int lease_hold(struct queue *queue, struct lease *lease, const struct file_request *request,
               struct error *err);
state_work lease_save;
state_work lease_unsave;
/* Undoes its seizure. */
void lease_let_go(struct queue *queue, struct lease *lease);
/* Whether any of its requests is. */
bool lease_is_cancelled(const struct queue *queue, const struct lease *lease);
/* Its requests wait again, but its files stay its own, also through a restart. */
void lease_void(struct queue *queue, struct lease *lease);
void lease_forget(struct queue *queue, struct lease *lease);
int leases_load(struct queue *queue, struct error *err);
void leases_recount(struct queue *queue);
int leases_expire(struct queue *queue, struct error *err);

/* roster.c */
struct known_mover *roster_find(const struct queue *queue, const char *name);
/* Whether it has lately asked for work. */
bool roster_has_asked(const struct queue *queue, const char *name);
int roster_hear(struct queue *queue, const struct mover_card *card, struct error *err);
/* Those that take work, apart from the spare. */
struct workforce {
    int64_t movers;
    int64_t slots;
    bool has_regulars; /* some take any ticket's */
};

struct workforce roster_workforce(const struct queue *queue);
/* Whether the ticket has movers of its own. */
bool roster_serves(const struct queue *queue, int64_t ticket);
int roster_leases_of(const struct queue *queue, const char *name);
/* Notes how a mover's batch has gone. Returns whether another mover may do better. */
bool roster_note_result(struct queue *queue, const char *name, const struct requests *batch,
                        const struct error *trouble);
bool roster_is_benched(const struct known_mover *mover, int64_t archive_id, enum ticket_verb verb);
void roster_tend(struct queue *queue);
void roster_free(struct queue *queue);

/* pause.c */
struct pause *pause_find(const struct queue *queue, int64_t archive_id, enum ticket_verb verb);
/* Whether that work is paused, and it is too early to try again. */
bool pause_holds(const struct queue *queue, int64_t archive_id, enum ticket_verb verb);
void pause_note_try(struct queue *queue, int64_t archive_id, enum ticket_verb verb);
/* Returns when to try again. */
int64_t pause_begin(struct queue *queue, int64_t archive_id, enum ticket_verb verb,
                    const struct error *cause);
void pause_end(struct queue *queue, int64_t archive_id, enum ticket_verb verb);
/* For the caller to free. Only `in_full` may it name a path. */
char *pause_explain(const struct pause *pause, bool in_full, struct error *err);
bool pause_concerns(const struct pause *pause, const struct docket *docket);
void pauses_tend(struct queue *queue);

/* cancel.c. Returns 1 if there is more to sweep. */
int cancel_sweep(struct queue *queue, struct error *err);
/* Ends it, and voids its leases. */
void cancel_docket(struct queue *queue, struct docket *docket, enum ticket_state state);

/* status.c. Fills in what only a copy has. */
int status_copy(struct queue *queue, const struct docket *docket, struct ticket *copy,
                struct error *err);
