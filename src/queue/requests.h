/* Requests, each for one file, in the batches in which they are queued, leased and settled. */
#pragma once

#include <stdatomic.h>

#include "base/token.h"
#include "fs/fs.h"
#include "queue/ticket.h"

/* The lane of the requests that the manager deals with itself. Any other is an archive's id, and is
 * for movers. */
enum { CLERK_LANE = 0 };

/* A restore's place is its pack, and then its offset there in so many digits. */
enum { PLACE_OFFSET_DIGITS = 16 };

/* A request's `tries` grow by one when its mover is lost, and by this when one sends it back. */
enum { TRIES_PER_RETURN = 1000 };

/* These letters are in movers' reports. */
enum outcome {
    OUTCOME_NONE = '-', /* it was not tried, and stays as it is */
    OUTCOME_MOVED = 'm',
    OUTCOME_MOVED_OPEN = 'w', /* the same, but somebody had it open for writing */
    OUTCOME_UNCHANGED = 's',
    OUTCOME_NEEDLESS = 'n', /* there was nothing to move: it has gone, or needed only a record */
    OUTCOME_FAILED = 'f',
    OUTCOME_AGAIN = 'a', /* it goes on in `next_lane` */
};

struct file_request {
    const char *held_as; /* in a lease, its name in the map of leased files */
    const char *file;    /* its id as text, or "" if nothing has the name */
    const char *path;
    const char *hint;  /* what its mover needs of the archive's index */
    const char *place; /* a lane is served in the order of these, and then of the paths */
    int64_t size;
    int64_t lane;
    int64_t ticket;
    int64_t since; /* when it was queued */
    int64_t tries; /* see TRIES_PER_RETURN */
    bool is_merged;

    enum outcome outcome;
    int64_t next_lane;
    struct fs_id_text next_file; /* unless it is "", the file and its size are now these */
    int64_t next_size;
    char *next_hint; /* these two may be NULL */
    char *next_place;
    size_t twin;     /* see table_twins() */
    int64_t updated; /* names that were recorded anew */
    int64_t deleted; /* names that were found to be gone */
    bool has_gone;   /* from its path, since the walk */
    int code;
    char *error;
};

/* It is shared by counting references. Its requests never move, and it owns their strings. */
struct requests {
    atomic_int references;
    struct token lease;
    enum ticket_verb verb;
    int64_t archive_id;
    size_t count;
    size_t room;
    size_t bytes; /* of memory */
    struct file_request **items;
    int64_t unchanged; /* files that a walk has passed over */
};

struct requests *requests_create(struct error *err);
struct requests *requests_share(struct requests *batch);
void requests_release(struct requests *batch);
DEFINE_AUTO(requests, requests_release)

/* Adds a copy of `like`, whose NULL strings stand for "", with no outcome. */
struct file_request *requests_add(struct requests *batch, const struct file_request *like,
                                  struct error *err);

void file_request_fail(struct file_request *request, const struct error *why);
/* Gives it OUTCOME_AGAIN. `hint` and `place` may be NULL. */
int file_request_move(struct file_request *request, int64_t lane, const char *hint,
                      const char *place, struct error *err);

void requests_forget_outcomes(struct requests *requests);

/* What a mover needs of a batch, and back. Refuses a path that could leave the tree. */
json_t *requests_to_json(const struct requests *batch);
struct requests *requests_from_json(const json_t *object, struct error *err);

/* The outcomes and failures of a report. */
json_t *requests_outcomes_to_json(const struct requests *batch);
int requests_outcomes_from_json(struct requests *batch, const json_t *object, struct error *err);
