/* The manager's durable queue of tickets and their requests. It only keeps order: coordinator.h
 * does the work. Safe to share between threads.
 *
 * 1. The database is the truth. Memory holds the tickets and the leases, never the waiting
 *    requests, and is read again after any transaction that failed.
 * 2. A file is in one lease at a time, and stays there until its mover has answered or is lost.
 * 3. Only a lease that still stands can be seized, and only what is seized is committed.
 * 4. Each ticket has its own request for a file, so none waits for another's turn. Work that is
 *    done for one is done for all.
 * 5. Archiving and removing the same path happen in the order in which they were asked for; but
 *    an ordinary user's ticket holds up only that user's, and root's removals. */
#pragma once

#include "config/config.h"
#include "net/client.h"
#include "queue/requests.h"

/* How many tickets are walked or closed at once, at most. */
enum { QUEUE_ERRANDS = 15 };
/* For a call over the network. */
enum { QUEUE_LONGEST_WAIT_MS = 20000 };

struct queue;

/* `log` hears of movers that come and go, and `alerts` once of each archive that pauses. Neither
 * may wait, or call the queue. */
struct queue *queue_open(const struct config *config, struct reporter log, struct reporter alerts,
                         struct error *err);
void queue_close(struct queue *queue);
DEFINE_AUTO(queue, queue_close)

/* Makes every call that waits return. */
void queue_stop(struct queue *queue);
/* To be called a few times a second: takes back lost leases, and clears up. Returns 1 if there is
 * more to clear up. */
int queue_tend(struct queue *queue, struct error *err);

/* For those who ask. */

/* Returns the ticket's id once it is durable. With `listed`, those are its requests and nothing is
 * walked. Fails with EINVAL if it makes no sense, and with E2BIG if too many are open. */
int64_t queue_submit(struct queue *queue, const struct ticket *wish, struct requests *listed,
                     struct error *err);
/* Waits up to `wait_ms` for it to be done or cancelled. Fails with ENOENT: a ticket is forgotten
 * some time after its end. `patience` may be NULL. */
int queue_find(struct queue *queue, int64_t id, int64_t wait_ms, const struct patience *patience,
               struct ticket *copy, struct error *err);
/* The id of the ticket by this name, or 0. */
int64_t queue_find_named(struct queue *queue, const char *name, struct error *err);
/* Adds the names that start with `prefix`, of the tickets that are not settled. */
int queue_list_named(struct queue *queue, const char *prefix, struct strings *names,
                     struct error *err);
/* Takes `planned_start` and `awaits_movers` from `changed`, for the ticket with its id. */
int queue_amend(struct queue *queue, const struct ticket *changed, struct error *err);
/* A page of {"path", "code", "error"}, after the first `skipped`. */
json_t *queue_failures(struct queue *queue, int64_t id, int64_t skipped, struct error *err);

struct cancellation {
    int64_t uid;                 /* only this user's tickets; -1: anybody's */
    int64_t id;                  /* only this ticket; 0: any */
    const struct strings *paths; /* only the requests at and below these; NULL: all */
};

/* From now on no such request is begun, and no commit of one. Returns how many tickets it touched.
 */
int queue_cancel(struct queue *queue, const struct cancellation *which, struct error *err);
/* As api/web/openapi.yaml has it: what `uid` may see, or with -1 all. The first `skip` tickets are
 * counted, but not listed. */
json_t *queue_describe(struct queue *queue, int64_t uid, int64_t skip, struct error *err);
/* How many bytes it has moved for this verb since it was opened. */
int64_t queue_bytes_moved(struct queue *queue, enum ticket_verb verb);

/* For those who walk. */

/* Waits a while for a ticket that is to be walked, or is closing. Returns 1 and copies it, paths
 * and all, or 0. Each must be given back to queue_end_errand(). */
int queue_take_errand(struct queue *queue, struct ticket *ticket, struct error *err);
/* Adds the batch's requests, and counts those that have an outcome already. It waits while the
 * ticket has very many. Fails with ECANCELED if the ticket has ended. */
int queue_add(struct queue *queue, int64_t id, struct requests *found, struct error *err);
/* Fails with ECANCELED unless the ticket still needs its walk. */
int queue_check_errand(struct queue *queue, int64_t id, struct error *err);
/* With `trouble`, the ticket fails; or if `archive_id` is not 0, that archive pauses and the walk
 * is tried again. */
int queue_end_errand(struct queue *queue, const struct ticket *ticket, const struct error *trouble,
                     int64_t archive_id, struct error *err);

/* For those who move, and for the clerks. */

/* What a mover says of itself with each call. */
struct mover_card {
    char *name;
    int64_t slots;
    bool is_spare;  /* it gets work only while there is no other */
    int64_t ticket; /* it works on this one alone; 0: on any */
};

extern const struct field mover_card_fields[];

/* For a clerk, WANTS_ANY is all but restores. */
enum wanted { WANTS_ANY, WANTS_RESTORES, WANTS_BLOCKED };
extern const char *const wanted_names[];

struct offer {
    const struct mover_card *mover; /* NULL: a clerk, whose lease is seized from the start */
    enum wanted wanted;
    int64_t wait_ms;
    const struct patience *patience; /* may be NULL */
};

/* Returns 1 and sets *batch, whose requests must not be changed unless it is seized, or 0. Fails
 * with ESHUTDOWN if this mover has no more to do. */
int queue_lease(struct queue *queue, const struct offer *offer, struct requests **batch,
                struct error *err);
/* Renews the leases in `held`, an object from their ids to the bytes moved so far. Waits a while,
 * and returns an array of the ids of those that the mover must drop. */
json_t *queue_renew(struct queue *queue, const struct mover_card *mover, const json_t *held,
                    const struct patience *patience, struct error *err);
/* From now on the lease does not expire. Fails with ESTALE if it is void, and with
 * EBUSY if it is seized. */
struct requests *queue_seize(struct queue *queue, const char *lease, struct error *err);
/* To be called just before a seized lease is committed. Fails if another manager has taken over, or
 * if any of it was cancelled meanwhile. */
int queue_confirm(struct queue *queue, const struct requests *batch, struct error *err);
/* Undoes a seizure, for a mover or a clerk that will try again. */
void queue_let_go(struct queue *queue, const struct requests *batch);
/* Ends a seized lease by its requests' outcomes. `trouble`, if not NULL, is its archive's. If it
 * fails, the lease is let go. */
int queue_settle(struct queue *queue, struct requests *batch, const struct error *trouble,
                 struct error *err);
/* The mover has stopped, so nothing waits for it to be lost. */
void queue_dismiss(struct queue *queue, const char *mover);
/* A drained mover finishes its leases and gets no more. Returns how many it has. */
int queue_drain(struct queue *queue, const char *mover, bool is_drained, struct error *err);

/* For a reader that a gate is restoring a file for. It is shown while `patience` holds. */
int queue_show_reader(struct queue *queue, const json_t *reader, const struct patience *patience,
                      struct error *err);
